"""Shows that a compiled env's observations hide nothing that matters, so that it can be a model."""

import numpy as np

from rlframe.compiled.copies import Copies
from rlframe.compiled.draws import streams
from rlframe.compiled.program import Program
from rlframe.errors import InputError
from rlframe.spaces import Actions

COPIES = 4
TOLERANCE = 1e-4
"""An observation in float32 does not hold all the digits of a state."""


def prove_recovery(program: Program, steps: int) -> bool:
    """Repeat real steps, each from its observation and random numbers alone. Returns whether any step drew one."""
    rng, actions = np.random.default_rng(0), Actions(program.action_space)  # No run's seed decides on an env.
    real, spare = (Copies(program, COPIES, None, actions) for _ in range(2))
    obs, is_random = real.reset(streams(rng, COPIES)), False
    for _ in range(steps):
        spare.states[:], spare.streams[:] = program.states_of(obs), real.streams
        before, action = real.streams.copy(), actions.random(rng, COPIES)
        (obs, reward, terminated, _, ended, _), found = real.step(action), spare.step(action)[:3]
        for what, one, other in zip(("observation", "reward", "end"), (obs, reward, terminated), found, strict=True):
            if not (np.array_equal(one, other) or np.allclose(one, other, TOLERANCE, TOLERANCE)):
                raise InputError(
                    f"{program.name} loses its state when it is recovered from an observation: the same step gives "
                    f"another {what}. The observation hides something, or recover does not undo observe"
                )
        is_random |= not np.array_equal(before, real.streams)
        real.begin(real.ended[:ended], obs)
    return is_random
