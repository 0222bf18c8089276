"""Models to plan with: the env's own dynamics, or learned ones."""
