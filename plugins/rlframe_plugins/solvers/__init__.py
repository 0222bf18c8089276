"""Solvers of finite MDPs."""
