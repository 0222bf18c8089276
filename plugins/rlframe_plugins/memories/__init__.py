"""Memories: recurrent cells that follow a network."""
