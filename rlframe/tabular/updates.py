"""Updates of a table. They go row by row, so that many envs in one state never add up to an overshoot."""

from rlframe.interfaces.records import Array
from rlframe.kernels import kernel

AVERAGE = -1.0
"""In the place of a step size, it asks for the average of all targets so far."""


@kernel
def move(q: Array, state: int, action: int, target: float, lr: float) -> float:
    """Q(s,a) ← Q(s,a) + α(target − Q(s,a)). Returns the absolute error."""
    error: float = target - q[state, action]
    q[state, action] += lr * error
    return abs(error)


@kernel
def step_size(weight: float, total: float, lr: float) -> float:
    """For a target of this ``weight``, where ``total`` sums the weights so far, this one included."""
    if lr == AVERAGE:
        return weight / total if total else 0.0
    return min(1.0, lr * weight)
