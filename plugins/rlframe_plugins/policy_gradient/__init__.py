"""On-policy deep agents."""
