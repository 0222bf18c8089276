"""Agents whose policy is a table."""
