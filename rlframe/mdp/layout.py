"""How the states and actions of a model are shown."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import gymnasium


@dataclass(frozen=True, kw_only=True)
class Layout:
    actions: tuple[str, ...] = ()
    """A short label for each action, such as an arrow. By default, its index."""
    states: tuple[str, ...] = ()
    """A label for each state, where they are listed. By default, its index."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if state row·columns + column is that cell."""
    marks: Mapping[int, str] = field(default_factory=dict)
    """Cells in which no action is ever taken, such as walls and goals, and what to show there."""

    def action(self, index: int) -> str:
        return self.actions[index] if self.actions else str(index)

    def state(self, index: int) -> str:
        return self.states[index] if self.states else str(index)

    @staticmethod
    def of(env: gymnasium.Env[Any, Any]) -> Layout:
        """The env's own ``layout``, or the known one of a Gymnasium toy-text env."""
        from gymnasium.envs import toy_text

        inner = env.unwrapped
        if isinstance(own := getattr(inner, "layout", None), Layout):
            return own
        if isinstance(inner, toy_text.FrozenLakeEnv):
            letters: list[str] = np.ravel(inner.desc).astype(str).tolist()
            marks = {cell: letter for cell, letter in enumerate(letters) if letter in "GH"}
            return Layout(actions=tuple("←↓→↑"), grid=(inner.nrow, inner.ncol), marks=marks)
        if isinstance(inner, toy_text.CliffWalkingEnv):
            goal = int(inner.nS) - 1
            marks = dict.fromkeys(range(inner.start_state_index + 1, goal), "C") | {goal: "G"}
            return Layout(actions=tuple("↑→↓←"), grid=inner.shape, marks=marks)
        if isinstance(inner, toy_text.TaxiEnv):
            return Layout(actions=("south", "north", "east", "west", "pick up", "drop off"))
        return Layout()
