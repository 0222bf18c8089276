"""A run's randomness. Every stream is a branch of one SeedSequence, so different seeds share none.

rlframe draws from none of a process's global generators, NumPy's, Python's and torch's, but many envs do.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.state import State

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


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_globals(*keys: int) -> None:
    # Tuples of integers hash alike in every process. NumPy and Python would make one stream of one seed.
    np.random.seed(hash((0, *keys)) % 2**32)  # noqa: NPY002
    random.seed(hash((1, *keys)))
    if (generator := _torch_generator()) is not None:
        generator.manual_seed(hash((2, *keys)))


def global_state() -> State:
    _, words, gauss = random.getstate()
    state = {"numpy": np.random.get_state(legacy=False), "python": np.array(words, np.uint32), "gauss": gauss}  # noqa: NPY002
    return state | ({} if (generator := _torch_generator()) is None else {"torch": generator.get_state().numpy()})


def set_global_state(state: State) -> None:
    np.random.set_state(state["numpy"])  # noqa: NPY002
    random.setstate((random.Random.VERSION, tuple(state["python"].tolist()), state["gauss"]))
    if "torch" in state and (generator := _torch_generator()) is not None:
        generator.set_state(sys.modules["torch"].tensor(state["torch"], device="cpu"))


def position() -> tuple[Any, ...]:
    """Differs after any draw. The last entry is torch's state, or None."""
    numpy: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    generator = _torch_generator()
    torch = None if generator is None else generator.get_state().numpy().tobytes()
    return numpy.get("pos"), numpy.get("state"), random.getstate()[1][-1], torch


@contextmanager
def seeded_globals(*keys: int) -> Iterator[None]:
    """Afterwards the generators are as they were."""
    before = global_state()
    seed_globals(*keys)
    try:
        yield
    finally:
        set_global_state(before)
