"""The generators that a whole process shares: NumPy's, Python's and, once it is imported, torch's.

rlframe draws from none of them, but many envs do.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlframe.interfaces.state import State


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
