"""Where a ring keeps its observations: whole, one frame of each stack, or images apart from floats."""

import math
from abc import ABC, abstractmethod
from itertools import groupby

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.kernels import kernel
from rlframe.spaces import Observations

MAX_STACK = 32
MIN_BYTES = 256
"""With fewer bytes among the floats of an observation, it does not pay to keep them apart."""


class Rows:
    """An array whose rows are lent out and given back. It grows as needed."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.rows = np.zeros((0, *shape), dtype)
        self.used = 0
        self.free: list[int] = []

    def claim(self) -> int:
        if self.free:
            return self.free.pop()
        if self.used == len(self.rows):
            self._move(self.rows)
        self.used += 1
        return self.used - 1

    def _move(self, rows: Array) -> None:
        self.rows = np.zeros((2 * len(rows) + 1, *rows.shape[1:]), rows.dtype)
        self.rows[: len(rows)] = rows

    def state_dict(self) -> State:
        return {"rows": self.rows[: self.used], "free": np.array(self.free, np.int64)}

    def load_state_dict(self, state: State) -> None:
        self._move(state["rows"])
        self.used, self.free = len(state["rows"]), state["free"].tolist()


class Storage(ABC):
    @abstractmethod
    def __init__(self, capacity: int, observations: Observations) -> None: ...

    @staticmethod
    @abstractmethod
    def slot_bytes(capacity: int, observations: Observations) -> int: ...

    def drop(self, slot: int, following: int) -> None:  # noqa: B027
        """The oldest slot is about to be reused. ``following`` is its episode's next one, or negative."""

    @abstractmethod
    def put(self, slot: int, obs: Array, previous: int) -> None:
        """``previous`` is the slot of the episode's step before, or negative."""

    @abstractmethod
    def take(self, slots: Array) -> Array:
        """A negative slot reads as slot 0."""

    @abstractmethod
    def state(self, filled: int) -> State: ...

    @abstractmethod
    def load(self, state: State) -> None: ...


class Whole(Storage):
    """One observation in each slot."""

    def __init__(self, capacity: int, observations: Observations) -> None:
        self.rows = np.zeros((capacity, *observations.shape), observations.dtype)

    @staticmethod
    def slot_bytes(capacity: int, observations: Observations) -> int:
        return observations.size * observations.dtype.itemsize

    def put(self, slot: int, obs: Array, previous: int) -> None:
        self.rows[slot] = obs

    def take(self, slots: Array) -> Array:
        return self.rows.take(slots, 0, mode="clip")

    def state(self, filled: int) -> State:
        return {"rows": self.rows[:filled]}

    def load(self, state: State) -> None:
        self.rows[: len(state["rows"])] = state["rows"]


class Stacks(Whole):
    """Of a stack of frames [K,...], each slot holds the newest.

    The others are those of the slot ``back[i]``. Where there is no such slot, or its frames are
    not the same, ``back[i]`` is negative and ``~back[i]`` is the row of ``older`` that holds them.
    """

    def __init__(self, capacity: int, observations: Observations) -> None:
        self.shape = depth, *frame = observations.shape
        self.rows = np.zeros((capacity, *frame), observations.dtype)
        self.back = np.zeros(capacity, index_type(capacity))
        self.older = Rows((depth - 1, *frame), observations.dtype)

    @staticmethod
    def slot_bytes(capacity: int, observations: Observations) -> int:
        return math.prod(observations.shape[1:]) * observations.dtype.itemsize + index_type(capacity).itemsize

    def drop(self, slot: int, following: int) -> None:
        row = ~int(self.back[slot])  # The oldest slot has none before it.
        if following >= 0 and self.back[following] == slot:
            frames = self.older.rows[row]
            frames[:-1], frames[-1] = frames[1:], self.rows[slot]
            self.back[following] = ~row
        else:
            self.older.free.append(row)

    def put(self, slot: int, obs: Array, previous: int) -> None:
        self.rows[slot] = obs[-1]
        if previous >= 0 and is_shifted(self.take(np.array([previous]))[0], obs):
            self.back[slot] = previous
        else:
            row = self.older.claim()
            self.older.rows[row], self.back[slot] = obs[:-1], ~row

    def take(self, slots: Array) -> Array:
        stacks = np.empty((len(slots), *self.shape), self.rows.dtype)
        depth, width = self.shape[0], self.rows[0].size
        frames, older = self.rows.reshape(-1, width), self.older.rows.reshape(-1, depth - 1, width)
        _assemble(stacks.reshape(-1, depth, width), slots, self.back, frames, older)
        return stacks

    def state(self, filled: int) -> State:
        return super().state(filled) | {"back": self.back[:filled], "older": self.older.state_dict()}

    def load(self, state: State) -> None:
        super().load(state)
        self.back[: len(state["back"])] = state["back"]
        self.older.load_state_dict(state["older"])


class Mixed(Storage):
    """Of a flat observation that joins images and floats, the images' columns are kept as bytes."""

    def __init__(self, capacity: int, observations: Observations) -> None:
        self.size = observations.size
        self.spans = [(span, np.zeros((capacity, span.stop - span.start), kind)) for span, kind in _spans(observations)]

    @staticmethod
    def slot_bytes(capacity: int, observations: Observations) -> int:
        return sum((span.stop - span.start) * kind.itemsize for span, kind in _spans(observations))

    def put(self, slot: int, obs: Array, previous: int) -> None:
        for span, rows in self.spans:
            rows[slot] = obs[span]

    def take(self, slots: Array) -> Array:
        joined = np.empty((len(slots), self.size), np.float32)
        for span, rows in self.spans:
            joined[:, span] = rows.take(slots, 0, mode="clip")
        return joined

    def state(self, filled: int) -> State:
        return {"spans": [rows[:filled] for _, rows in self.spans]}

    def load(self, state: State) -> None:
        for (_, rows), saved in zip(self.spans, state["spans"], strict=True):
            rows[: len(saved)] = saved


def _spans(observations: Observations) -> list[tuple[slice, np.dtype]]:
    """The runs of neighbouring columns that are bytes, and of those that are not."""
    spans, start = [], 0
    for is_bytes, parts in groupby(observations.parts, lambda part: part.is_bytes):
        stop = start + sum(part.width for part in parts)
        spans.append((slice(start, stop), np.dtype(np.uint8 if is_bytes else np.float32)))
        start = stop
    return spans


def likely_storage(observations: Observations) -> type[Storage]:
    """A stack of frames looks like any other array until the first step shows it moving."""
    if len(observations.shape) > 1 and 1 < observations.shape[0] <= MAX_STACK:
        return Stacks
    images = sum(part.width for part in observations.parts if part.is_bytes)
    return Mixed if observations.dtype == np.float32 and images >= MIN_BYTES else Whole


def saved_storage(state: State) -> type[Storage]:
    return Stacks if "back" in state else Mixed if "spans" in state else Whole


def index_type(capacity: int) -> np.dtype:
    return np.dtype(np.int32 if capacity < 2**31 else np.int64)


def is_shifted(obs: Array, next_obs: Array) -> bool:
    """Whether ``next_obs`` is ``obs`` without its first frame and with a new last one."""
    return obs[1:].tobytes() == next_obs[:-1].tobytes()


@kernel
def _assemble(stacks: Array, slots: Array, back: Array, frames: Array, older: Array) -> None:
    for row in range(len(slots)):
        slot, age = max(slots[row], 0), -1
        for position in range(stacks.shape[1] - 1, -1, -1):
            if slot >= 0:
                frame, slot = frames[slot], back[slot]
            else:
                frame, age = older[~slot, age], age - 1
            place = stacks[row, position]
            for index in range(len(frame)):
                place[index] = frame[index]
