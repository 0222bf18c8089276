"""From what an agent chooses to what an env accepts."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
from gymnasium import spaces

from rlframe.arrays import ActionKind, Array
from rlframe.errors import InputError
from rlframe.spaces.description import MAX_CHOICES, Space, choices, listed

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
      for them. Elsewhere 0 stands for the allowed value that is nearest to 0, and the unit is the
      env's. Every coordinate is clipped to its bounds on the way to the env.

    A trained policy passes the ``encoding`` that it was trained with.
    """

    def __init__(
        self,
        space: Space,
        supported: Collection[ActionKind] = get_args(ActionKind),
        *,
        encoding: dict[str, Any] | None = None,
    ) -> None:
        self.space = space
        self.kind: ActionKind
        self.counts: tuple[int, ...] = ()
        """The number of choices in each coordinate, for the discrete kinds."""
        self.shape: tuple[int, ...] = ()
        self.encoding: dict[str, Any] = {}
        """As JSON values, all that ``decode`` needs to know besides the space."""
        if isinstance(space, spaces.Box):
            self.encoding = encoding or _units(space)
            self.low, self.high = _limits(space)
            self.kind, self.shape = "bounded" if self.encoding["bounded"] else "unbounded", self.low.shape
            self.centre, self.radius = (np.full(self.shape, self.encoding[key], float) for key in ("centre", "radius"))
            self._rounds = space.dtype.kind != "f"
        elif finite := choices(space):
            self.coordinates, self.start = finite
            self.kind, self.counts = "discrete", (math.prod(self.coordinates.tolist()),)
            fits = "multi_discrete" not in supported and "discrete" in supported and self.n <= MAX_COMBINATIONS
            if not (isinstance(space, spaces.Discrete) or fits):
                self.kind, self.counts = "multi_discrete", tuple(self.coordinates.tolist())
                self.shape = self.coordinates.shape
            self.mask_size = sum(self.coordinates.tolist())
            """The entries of an env's mask: one for each value of each coordinate."""
        else:
            raise InputError(f"cannot act in {space!s:.120}; use Box, Discrete, MultiDiscrete or MultiBinary")
        if 0 in (space.shape or ()):
            raise InputError(f"cannot act in a space of shape {space.shape}, which holds no numbers")
        if self.n > MAX_CHOICES:
            raise InputError(f"chooses among at most {MAX_CHOICES:,} actions, but the env has {self.n:,}")
        if self.kind not in supported:
            wanted = " or ".join(_WORDS[kind] for kind in supported)
            raise InputError(f"needs {wanted} actions, but the env's are {_WORDS[self.kind]}: {space!s:.120}")
        self.continuous = not self.counts
        self.dtype = np.dtype(np.float32 if self.continuous else np.int64)
        self.combined = self.kind == "discrete" and len(self.coordinates) > 1
        """Whether one number stands for a combination of several coordinates."""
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
            centre, radius, low, high = self._as_rows
            ready = np.minimum(np.maximum(centre + radius * action.astype(np.float64), low), high)
            ready = np.rint(ready) if self._rounds else ready
        elif self.kind == "discrete":
            ready = np.stack(np.unravel_index(action, self.coordinates), axis=1) + self.start
        else:
            ready = action + self.start
        decoded: Array = ready.astype(self.space.dtype).reshape(len(action), *(self.space.shape or ()))
        return decoded

    @cached_property
    def _as_rows(self) -> list[Array]:
        """With the shape [1,K] of one env's action, for which NumPy then sets up no broadcast."""
        return [np.atleast_2d(each) for each in (self.centre, self.radius, self.low, self.high)]

    def encode_mask(self, batch: Any) -> Array:
        """A new bool array [N,n] from the masks of N envs. Raises ValueError for what is no mask of this space.

        An env gives the masks of several coordinates side by side, or as a tuple of one array for each.
        A binary coordinate has two entries. A combination is allowed if all its values are.
        """
        if self.continuous:
            raise ValueError(f"action_mask needs discrete actions, but the env has {self.space!s:.120}")
        try:
            given = np.array(batch)
        except ValueError:  # Coordinates with unequal numbers of values.
            given = None
        if given is None or given.shape[1:] != (self.mask_size,) or given.dtype.kind not in "biu":
            given = np.stack([self._flat_mask(one) for one in batch])
        mask = given.astype(bool, copy=False)
        return np.asarray(mask[:, self.mask_entries].all(axis=1)) if self.combined else mask

    def _flat_mask(self, mask: Any) -> Array:
        pieces, sizes = list(_pieces(mask)), self.coordinates.tolist()
        if [len(piece) for piece in pieces] not in ([self.mask_size], sizes):
            try:
                found = f"has the shape {np.shape(mask)}"
            except ValueError:
                found = f"has arrays of the lengths {[len(piece) for piece in pieces]!s:.80}"
            apart = f", or one array for each coordinate, of the lengths {sizes!s:.80}" * (len(sizes) > 1)
            raise ValueError(f"action_mask {found}, but {self.space!s:.80} needs the shape ({self.mask_size},){apart}")
        flat = np.concatenate(pieces)
        if flat.dtype.kind not in "biuf" or not (flat >= 0).all():  # As in a mask to be added to logits.
            raise ValueError(f"action_mask should hold 1 for allowed and 0 for forbidden, but is {flat!s:.80}")
        return flat

    @cached_property
    def mask_entries(self) -> Array:
        """[K,n]: for each combination, the entries of an env's mask that must all allow it."""
        values = np.stack(np.unravel_index(np.arange(self.n), self.coordinates))
        return np.asarray(values + self._mask_starts[:, None])

    @cached_property
    def _mask_starts(self) -> Array:
        return np.asarray(np.cumsum(self.coordinates) - self.coordinates)

    def allows_any(self, mask: Array) -> Array:
        """bool [N]: whether each row of an encoded mask leaves an action, which takes a value in every coordinate."""
        if self.kind == "discrete":
            return np.asarray(mask.any(axis=1))
        return np.asarray(np.logical_or.reduceat(mask, self._mask_starts, axis=1).all(axis=1))

    def random(self, rng: np.random.Generator, count: int, mask: Array | None = None) -> Array:
        """Uniform actions in the agent's units (standard normal where there are no bounds)."""
        shape = (count, *self.shape)
        if self.kind == "unbounded":
            return rng.standard_normal(shape, np.float32)
        if self.kind == "bounded":
            return 2 * rng.random(shape, np.float32) - 1
        if mask is None:
            return rng.integers(self.counts, size=shape)
        scores = np.where(mask, rng.random(mask.shape), -1)
        if self.kind == "discrete":
            return np.asarray(scores.argmax(axis=1))
        return np.stack([each.argmax(axis=1) for each in np.split(scores, self._mask_starts[1:], axis=1)], axis=1)


def _units(space: spaces.Box) -> dict[str, Any]:
    """An action a stands for centre + radius · a."""
    low, high = _limits(space)
    # Envs also write "no bound" as the largest number of a type. Integers of 8 and 16 bits do use their whole range.
    dtype: np.dtype[Any] = space.dtype
    if dtype.kind == "f":
        endless = min(1e30, float(np.finfo(dtype).max))
    else:
        endless = np.iinfo(dtype).max if dtype.itemsize > 2 else math.inf
    below = space.bounded_below & (space.low.astype(float) > -endless)
    above = space.bounded_above & (space.high.astype(float) < endless)
    bounded = (below & above).ravel()
    centre = np.where(bounded, high / 2 + low / 2, np.clip(0, low, high))
    radius = np.where(bounded, high / 2 - low / 2, 1)
    return {"bounded": bool(bounded.all()), "centre": listed(centre), "radius": listed(radius)}


def _limits(space: spaces.Box) -> tuple[Array, Array]:
    """The bounds as flat float64 arrays that stay finite and inside the space when they are cast to its dtype."""
    low, high = space.low.ravel(), space.high.ravel()
    if space.dtype.kind == "f":
        return np.nan_to_num(low).astype(float), np.nan_to_num(high).astype(float)
    # float64 cannot hold every int64. Python compares the two exactly.
    least = np.array([x if float(x) >= x else math.nextafter(x, math.inf) for x in low.tolist()], float)
    most = np.array([x if float(x) <= x else math.nextafter(x, -math.inf) for x in high.tolist()], float)
    if (least > most).any():
        raise InputError(f"cannot act in {space!s:.120}, whose bounds are too close for their size; use MultiDiscrete")
    return least, most


def _pieces(mask: Any) -> Iterator[Array]:
    """The innermost rows of an array, or of nested tuples of arrays."""
    nested = isinstance(mask, tuple | list) or np.ndim(mask) > 0
    if nested and any(isinstance(item, tuple | list) or np.ndim(item) for item in mask[:1]):
        for item in mask:
            yield from _pieces(item)
    else:
        yield np.ravel(mask.tolist() if getattr(mask, "dtype", None) == np.object_ else mask)
