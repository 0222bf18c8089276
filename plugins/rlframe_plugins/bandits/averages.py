"""The estimate of an arm's value that most bandit agents share."""

from rlframe import Array, kernel
from rlframe.tabular import Steps, move, step_size


@kernel
def average_rewards(q: Array, pulls: Array, steps: Steps, lr: float) -> None:
    """Count each pull, and move the arm's value towards its reward."""
    for i in range(len(steps.state)):
        state, arm = steps.state[i], steps.action[i]
        pulls[state, arm] += 1
        move(q, state, arm, steps.reward[i], step_size(1.0, pulls[state, arm], lr))
