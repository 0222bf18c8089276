"""Where a ring keeps its observations: whole, or one frame of each stack."""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.kernels import kernel

MAX_STACK = 32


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


class Whole:
    """One observation in each slot."""

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.rows = np.zeros((capacity, *shape), dtype)

    def drop(self, slot: int, following: int) -> None:
        """The oldest slot is about to be reused. ``following`` is its episode's next one, or negative."""

    def put(self, slot: int, obs: Array, previous: int) -> None:
        """``previous`` is the slot of the episode's step before, or negative."""
        self.rows[slot] = obs

    def take(self, slots: Array) -> Array:
        """A negative slot reads as slot 0."""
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

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(capacity, shape[1:], dtype)
        self.shape = shape
        self.back = np.zeros(capacity, index_type(capacity))
        self.older = Rows((shape[0] - 1, *shape[1:]), dtype)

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


def index_type(capacity: int) -> np.dtype:
    return np.dtype(np.int32 if capacity < 2**31 else np.int64)


def may_be_stack(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and 1 < shape[0] <= MAX_STACK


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
