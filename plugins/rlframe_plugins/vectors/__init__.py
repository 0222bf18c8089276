"""Where the copies of an env run."""
