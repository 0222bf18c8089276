"""Off-policy deep agents."""
