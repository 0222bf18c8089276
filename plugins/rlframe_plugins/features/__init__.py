"""Features for linear value functions."""
