"""Training data for supervised learning."""

from typing import Any

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State


class Examples:
    """The newest ``capacity`` rows of some named columns, whose shapes and types the first rows settle."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def __getitem__(self, rows: Any) -> dict[str, Array]:
        return {name: column[: len(self)][rows] for name, column in self.columns.items()}

    def add(self, **columns: Array) -> None:
        count = len(next(iter(columns.values())))
        slots = np.arange(self.added, self.added + count)[-self.capacity :] % self.capacity
        for name, rows in columns.items():
            if name not in self.columns:  # Zeroed pages take memory only once they are written.
                self.columns[name] = np.zeros((self.capacity, *rows.shape[1:]), rows.dtype)
                if rows.dtype == bool:  # A mask that the earlier rows lack allowed everything.
                    self.columns[name][: len(self)] = True
            self.columns[name][slots] = rows[-self.capacity :]
        self.added += count

    def sample(self, rng: np.random.Generator, *shape: int) -> dict[str, Array]:
        """Uniform draws with replacement, with ``shape`` as the leading axes."""
        return self[rng.integers(len(self), size=shape)]

    def state_dict(self) -> State:
        return {"added": self.added, "columns": self[:]}

    def load_state_dict(self, state: State) -> None:
        self.added, self.columns = 0, {}
        if state["columns"]:
            self.add(**state["columns"])
        self.added = state["added"]
