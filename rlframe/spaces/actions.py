"""From what an agent chooses to what an env accepts."""

import math
from collections.abc import Collection, Sequence
from typing import Any, get_args

import numpy as np
from gymnasium import spaces

from rlframe.errors import InputError
from rlframe.interfaces.agent import ActionKind
from rlframe.interfaces.records import Array
from rlframe.spaces.description import Space, choices

MAX_COMBINATIONS = 65_536

_WORDS = {
    "discrete": "discrete",
    "multi_discrete": "multi-discrete",
    "bounded": "bounded continuous",
    "unbounded": "unbounded continuous",
}


class Actions:
    """Decodes actions from the units that agents work in.

    - "discrete": int64 [N], counted from 0. An agent that takes only these gets a MultiDiscrete or
      MultiBinary space as the list of its combinations.
    - "multi_discrete": int64 [N,K], each counted from 0.
    - "bounded" and "unbounded": float32 [N,K]. Where a coordinate has both bounds, −1 and 1 stand
      for them. Every coordinate is clipped to its bounds on the way to the env.
    """

    def __init__(self, space: Space, supported: Collection[ActionKind] = get_args(ActionKind)) -> None:
        self.space = space
        self.kind: ActionKind
        self.counts: tuple[int, ...] = ()
        """The number of choices in each coordinate, for the discrete kinds."""
        self.shape: tuple[int, ...] = ()
        if isinstance(space, spaces.Box):
            self.low, self.high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
            # Some envs write "no bound" as the largest float.
            bounded = (np.abs(self.low) < 1e30) & (np.abs(self.high) < 1e30)
            low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
            self.centre, self.radius = (high + low) / 2, (high - low) / 2
            self.kind, self.shape = "bounded" if bounded.all() else "unbounded", self.low.shape
            self._rounds = not np.issubdtype(space.dtype, np.floating)
        elif finite := choices(space):
            self.coordinates, self.start = finite
            self.kind, self.counts = "discrete", (math.prod(self.coordinates.tolist()),)
            fits = "multi_discrete" not in supported and "discrete" in supported and self.n <= MAX_COMBINATIONS
            if not (isinstance(space, spaces.Discrete) or fits):
                self.kind, self.counts = "multi_discrete", tuple(self.coordinates.tolist())
                self.shape = self.coordinates.shape
        else:
            raise InputError(f"cannot act in {space!s:.120}; use Box, Discrete, MultiDiscrete or MultiBinary")
        if self.kind not in supported:
            wanted = " or ".join(_WORDS[kind] for kind in supported)
            raise InputError(f"needs {wanted} actions, but the env's are {_WORDS[self.kind]}: {space!s:.120}")
        self.continuous = not self.counts
        self.dtype = np.dtype(np.float32 if self.continuous else np.int64)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None

    @property
    def n(self) -> int:
        """The number of discrete actions; for several coordinates, the sum of theirs."""
        return sum(self.counts)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return math.prod(self.shape)

    def decode(self, action: Array) -> Sequence[Any]:
        """One new action for each env, ready for ``env.step``."""
        batch = action if self._first == 0 else self.decode_batch(action)
        return batch.tolist() if self._first is not None else batch  # type: ignore[return-value]

    def decode_batch(self, action: Array) -> Array:
        """The same, as one array for a vector env."""
        if self._first is not None:
            return action + self._first if self._first else action
        if self.continuous:
            ready = np.minimum(np.maximum(self.centre + self.radius * action, self.low), self.high)
            ready = np.rint(ready) if self._rounds else ready
        elif self.kind == "discrete":
            ready = np.stack(np.unravel_index(action, self.coordinates), axis=1) + self.start
        else:
            ready = action + self.start
        decoded: Array = ready.astype(self.space.dtype).reshape(len(action), *(self.space.shape or ()))
        return decoded

    def random(self, rng: np.random.Generator, count: int, mask: Array | None = None) -> Array:
        """Uniform actions in the agent's units (standard normal where there are no bounds)."""
        shape = (count, *self.shape)
        if self.kind == "unbounded":
            return rng.standard_normal(shape, np.float32)
        if self.kind == "bounded":
            return 2 * rng.random(shape, np.float32) - 1
        if mask is None:
            return rng.integers(self.counts, size=shape)
        allowed: Array = np.where(mask, rng.random(mask.shape), -1).argmax(axis=1)
        return allowed
