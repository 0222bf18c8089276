"""The one loop, its environments, evaluation and the run folder."""
