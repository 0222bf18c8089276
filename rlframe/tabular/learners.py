"""One learner that all envs teach, or one for each env."""

import math
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import Stateful
from rlframe.tabular.updates import AVERAGE
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import option

MAX_ENTRIES = 200_000_000


class LearnerSpec(AgentSpec):
    independent: bool = option(False, "Gives each env a learner of its own, so that one run averages over many.")

    def tables_need(self, context: Context, rows: int, row_bytes: int, setting: str = "") -> MemoryNeed:
        """For ``memory_needs``: every learner's ``rows`` rows."""
        count = context.num_envs if self.independent and context.learning else 1
        return MemoryNeed("independent" if count > 1 else setting, "its tables", count * rows * row_bytes)


class Learners(Stateful):
    """Their tables are stacked in one array: learner l has the ``size`` rows from l · size onwards.

    So an update rule never sees the learners, only rows that some envs share and others do not.
    """

    transient = ("size",)

    def __init__(self, spec: LearnerSpec, context: Context, size: int) -> None:
        self.context, self.size = context, size
        self.count = context.num_envs if spec.independent and context.learning else 1
        self.steps = 0
        """Summed over envs, as the run counts them. The agent advances it."""

    def table(self, *shape: int, fill: Any = 0.0) -> Array:
        """[count · size, *shape]. ``fill`` is a number, or what one learner starts from."""
        shape = (self.count, self.size, *shape)
        if math.prod(shape) > MAX_ENTRIES:
            needed = f"{self.count:,} × {self.size:,} rows make {math.prod(shape):,}"
            raise InputError(("agent", f"a table takes at most {MAX_ENTRIES:,} entries, but {needed}"))
        return np.full(shape, fill).reshape(-1, *shape[2:])

    def rows(self, index: Array, env: Array | None = None) -> Array:
        """Where ``index`` [n] or [n,K] lies for the learners of ``env`` [n], by default the first n.

        A saved policy deals its learners to however many envs there are, in turn.
        """
        if self.count == 1 or (count := min(self.count, self.context.num_envs)) == 1:
            return index
        env = np.arange(len(index)) if env is None else env
        first = (env if count == self.context.num_envs else env % count) * self.size
        return index + (first if index.ndim == 1 else first[:, None])

    def now(self, schedule: Schedule | None) -> float:
        """The schedule's present value. No schedule stands for sample averages."""
        return AVERAGE if schedule is None else schedule.at(self.steps, self.context.steps)
