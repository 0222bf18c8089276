"""Estimators of advantages and value targets."""
