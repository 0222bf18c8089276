"""Every stream of a run is a branch of one SeedSequence, so different seeds share none."""

import numpy as np

from rlframe.errors import InputError

AGENT, ENVS, EVALUATION, POLICY, RESTART, CONSTRUCTION = range(6)


def branch(seed: int | np.random.SeedSequence, *keys: int) -> np.random.SeedSequence:
    """Unlike ``spawn``, this gives the same child however often it is asked."""
    if not isinstance(seed, np.random.SeedSequence) and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(("seed", f"should be an integer of 0 or more, but is {seed!r}"))
    parent = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return np.random.SeedSequence(parent.entropy, spawn_key=(*parent.spawn_key, *keys))


def reset_seed(rng: np.random.Generator) -> int:
    """32 bits, because envs pass their seed on to libraries that take no more."""
    return int(rng.bit_generator.random_raw()) >> 32
