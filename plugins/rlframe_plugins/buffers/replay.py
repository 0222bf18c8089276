import numpy as np

from rlframe import Array, Context, ReplayBuffer
from rlframe.replay import Ring, RingSpec


class Replay(RingSpec):
    """Uniform samples from the newest transitions, with n-step rewards."""

    def build(self, context: Context) -> ReplayBuffer:
        return UniformRing(self, context)


class UniformRing(Ring[Replay]):
    def draw(self, size: int) -> tuple[Array, Array]:
        # `integers` takes longer over its arguments than all the rest of a small sample.
        return (self.rng.random(size) * len(self)).astype(np.int64), np.ones(size, np.float32)
