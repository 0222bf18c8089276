"""Agents that use a model: to plan, to teach a network, or to improve targets."""
