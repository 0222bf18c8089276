"""The storage that replay buffers share: a ring of transitions that holds each observation once."""

from rlframe.replay.ring import Ring, RingSpec

__all__ = ["Ring", "RingSpec"]
