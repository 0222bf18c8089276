"""Ways to explore: choices among action values, and noise on continuous actions."""
