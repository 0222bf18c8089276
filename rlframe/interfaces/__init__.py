"""Agent, Buffer, Estimator and Solver, and the records that they exchange."""
