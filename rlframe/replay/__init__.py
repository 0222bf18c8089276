"""Stores of steps: the ring that replay buffers share, a ring of plain columns, and each env's running episode."""

from rlframe.replay.examples import Examples
from rlframe.replay.ring import Ring, RingSpec
from rlframe.replay.trajectories import Trajectories

__all__ = ["Examples", "Ring", "RingSpec", "Trajectories"]
