"""What a network said while it acted, kept so that a rollout need not pass through it again."""

import numpy as np

from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import Stateful


class Notes(Stateful):
    """They count only if every env took, at each step of the rollout, the very action that was noted."""

    transient = ("latest",)

    def __init__(self, steps: int, num_envs: int) -> None:
        self.columns = {name: np.zeros((steps, num_envs), np.float32) for name in ("log_prob", "value")}
        self.steps, self.count, self.whole = steps, 0, True
        self.latest: dict[str, Array] = {}
        """The action that was chosen last, with its ``log_prob`` and ``value``."""

    def keep(self, transition: Transition) -> None:
        self.whole &= self.latest.get("action") is transition.action and self.count < self.steps
        if self.whole:
            for name, column in self.columns.items():
                column[self.count] = self.latest[name]
        self.count, self.latest = self.count + 1, {}

    def take(self, rollout: Transition) -> dict[str, Array] | None:
        """The flat columns, once, if they are those of this rollout [T,N]."""
        whole, self.count, self.whole = self.whole and self.count == self.steps, 0, True
        if not (whole and np.array_equal(rollout.env, np.indices(self.columns["value"].shape)[1])):
            return None
        return {name: column.flatten() for name, column in self.columns.items()}
