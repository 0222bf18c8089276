"""Hook plugins that write down what a run does."""
