"""A ring of rows in named columns: a replay buffer's plain fields, or the data of a learned model."""

from typing import Any

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State


class Examples:
    """The newest ``capacity`` rows. A column has the shape of its first rows, and their dtype unless ``types`` has one.

    The row that is added k-th lies in the slot k mod capacity.
    """

    def __init__(self, capacity: int, **types: Any) -> None:
        self.capacity, self.types, self.added = capacity, types, 0
        self.columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def __getitem__(self, rows: Any) -> dict[str, Array]:
        return {name: column[: len(self)][rows] for name, column in self.columns.items()}

    def add(self, /, **columns: Array) -> None:
        start, count = self.added % self.capacity, 0
        for name, rows in columns.items():
            column, count = self.columns[name] if name in self.columns else self._new_column(name, rows), len(rows)
            if count == 1:  # A slice would take twice as long.
                column[start] = rows[0]
            elif start + count <= self.capacity:
                column[start : start + count] = rows
            else:
                column[np.arange(start, start + count)[-self.capacity :] % self.capacity] = rows[-self.capacity :]
        self.added += count

    def _new_column(self, name: str, rows: Array) -> Array:
        """Zeroed pages take memory only once they are written. A mask that earlier rows lack allowed everything."""
        column = self.columns[name] = np.zeros((self.capacity, *rows.shape[1:]), self.types.get(name, rows.dtype))
        column[: len(self)] = name in ("mask", "next_mask")
        return column

    def sample(self, rng: np.random.Generator, *shape: int) -> dict[str, Array]:
        """Uniform draws with replacement, with ``shape`` as the leading axes."""
        return self[rng.integers(len(self), size=shape)]

    def state_dict(self) -> State:
        return {"added": self.added, "columns": self[:]}

    def load_state_dict(self, state: State) -> None:
        self.added, self.columns = 0, {}
        self.add(**state["columns"])
        self.added = state["added"]
