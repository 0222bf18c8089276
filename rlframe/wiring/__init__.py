"""Specs, slots, the registry, hooks and config loading."""
