"""How a deep agent's settings meet a run's number of envs and its budget of steps."""

import math

from rlframe.errors import InputError
from rlframe.wiring.schedule import Schedule

USUAL_STEPS = 100_000
"""The budget for which the defaults were chosen, with one env."""
WARMUP_OF_EACH_ENV = 32
"""The steps that a default warm-up gives each env, within a quarter of the run."""
FEWEST_UPDATES = 6
"""To get this many, a rollout is shortened below its agent's shortest."""
MOST_GROWTH = 32
"""Beyond a batch of this many times the default, a higher learning rate makes learning unstable."""


def rollout_for_run(default: int, shortest: int, num_envs: int, steps: int) -> tuple[int, float]:
    """The steps of each env in a rollout, so that a run has as many updates as one env has in ``USUAL_STEPS``.

    Also by what factor, 1 or more, the updates still fall short, since a rollout has a least length.
    """
    wanted = default * max(steps / USUAL_STEPS, 1) / num_envs
    least = min(shortest, steps // (FEWEST_UPDATES * num_envs))
    length = min(default, max(int(wanted), least, 1))
    return length, max(length / wanted, 1)


def scaled(lr: Schedule, growth: float) -> Schedule:
    """The rate for a batch that is ``growth`` times as large: with Adam or RMSprop, it goes with the square root."""
    start, end = (x and float(f"{x * math.sqrt(min(growth, MOST_GROWTH)):.2g}") for x in (lr.start, lr.end))
    return lr if growth == 1 else lr.model_copy(update={"start": start, "end": end})


def no_update(steps: int, first: int, settings: str) -> InputError:
    problem = f"{steps:,} would end the run before its first update, at step {first:,} ({settings})"
    return InputError(("steps", f"{problem}; raise steps, or lower those"))
