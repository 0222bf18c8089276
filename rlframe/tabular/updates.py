"""Updates of a table. They go row by row, so that many envs in one state never add up to an overshoot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rlframe.interfaces.records import Array
from rlframe.kernels import kernel
from rlframe.tabular.choices import expected_value

if TYPE_CHECKING:
    from rlframe.tabular.agent import Steps

AVERAGE = -1.0
"""In the place of a step size, it asks for the average of all targets so far."""


@kernel
def move(q: Array, state: int, action: int, target: float, lr: float) -> float:
    """Q(s,a) ← Q(s,a) + α(target − Q(s,a)). Returns the size of the error."""
    error: float = target - q[state, action]
    q[state, action] += lr * error
    return abs(error)


@kernel
def step_size(weight: float, total: float, lr: float) -> float:
    """For a target of this ``weight``, where ``total`` sums the weights so far, this one included."""
    if lr == AVERAGE:
        return weight / total if total else 0.0
    return min(1.0, lr * weight)


def one_step(q: Array, steps: Steps, gamma: float, lr: float, epsilon: float) -> float:
    """Move towards r + γ Σ π(a'|s') Q(s',a') for the ε-greedy π. Returns the mean size of the errors."""
    state, action, reward, after, terminated, _, _, _, allowed = steps  # Numba takes arrays faster than a tuple.
    return _one_step(q, state, action, reward, after, terminated, allowed, gamma, lr, epsilon)


@kernel
def _one_step(
    q: Array,
    state: Array,
    action: Array,
    reward: Array,
    after: Array,
    terminated: Array,
    allowed: Array,
    gamma: float,
    lr: float,
    epsilon: float,
) -> float:
    total = 0.0
    for i in range(len(state)):
        later = 0.0 if terminated[i] else expected_value(q[after[i]], allowed[i], epsilon)
        total += move(q, state[i], action[i], reward[i] + gamma * later, lr)
    return total / len(state)


@kernel
def average_rewards(q: Array, pulls: Array, steps: Steps, lr: float) -> None:
    """Count each pull, and move the arm's value towards its reward."""
    for i in range(len(steps.state)):
        state, arm = steps.state[i], steps.action[i]
        pulls[state, arm] += 1
        move(q, state, arm, steps.reward[i], step_size(1.0, pulls[state, arm], lr))
