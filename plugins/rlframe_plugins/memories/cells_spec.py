from __future__ import annotations

from typing import TYPE_CHECKING

from rlframe import MemorySpec, option

if TYPE_CHECKING:
    from rlframe.deep import Memory

_HORIZON = "At first, units keep what they hold for between 1 and this many steps."


class GRU(MemorySpec):
    """A gated recurrent unit (Cho et al., 2014)."""

    replayable = True

    horizon: float = option(32, _HORIZON, ge=1, le=1e6)

    def build(self, inputs: int) -> Memory:
        from .cells import GRUCell

        return GRUCell(inputs, self.size, self.horizon)

    def least_size(self) -> tuple[int, int]:
        return 6 * self.size**2, self.size


class LSTM(MemorySpec):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    replayable = True

    horizon: float = option(32, _HORIZON, ge=1, le=1e6)

    def build(self, inputs: int) -> Memory:
        from .cells import LSTMCell

        return LSTMCell(inputs, self.size, self.horizon)

    def least_size(self) -> tuple[int, int]:
        return 8 * self.size**2, 2 * self.size
