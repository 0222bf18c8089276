"""From what an env emits to one array."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.spaces.description import MAX_CHOICES, Space, listed
from rlframe.spaces.parts import Part, brief, parts_of

MAX_STATES = 100_000_000

_PLAIN_INTEGERS = (int, np.int64, np.int32)


class Observations:
    """Encodes observations in the form that an agent declares.

    - "index": int64 [N], counting the states of a finite space from 0, the last coordinate fastest.
    - "array": a Box keeps its shape, as uint8 if it is that and else as float32. Any other space
      becomes [N,D]: its ``parts`` side by side, flattened, with discrete values one-hot.
    - "either": "index" where the space is finite and not too large for that, else "array".

    The parts of a Dict are found by name, and lie in the order that they have in ``space``.

    float32 cannot tell 1.7e9 from 1.7e9 + 10, so such numbers have an ``origin`` subtracted before the
    cast. If the agent sees them ``standardized``, which hides any shift, the origin is taken from the first
    observation that is encoded. Otherwise there is one only where float32 cannot resolve the space's bounds.

    A trained policy passes the ``encoding`` that it was trained with.
    """

    def __init__(
        self,
        space: Space,
        form: Literal["array", "index", "either"] = "array",
        *,
        standardized: bool = False,
        encoding: list[dict[str, Any]] | None = None,
    ) -> None:
        self.space, self.parts = space, list(parts_of(space))
        if not any(part.width for part in self.parts):
            raise InputError(f"cannot observe {brief(space)}, which holds no numbers")
        if encoding is not None:
            self.parts = [replace(part, **stored) for part, stored in zip(self.parts, encoding, strict=True)]
        self._counts = [count for part in self.parts for count in part.counts]
        finite = all(part.counts for part in self.parts)
        if form == "either":
            form = "index" if finite and math.prod(self._counts) <= MAX_STATES else "array"
        self.form = form
        self.shape: tuple[int, ...] = ()
        self.dtype: np.dtype[Any] = np.dtype(np.int64)
        self.states = 0
        """The number of indices, in that form."""
        if form == "index":
            if not finite:
                raise InputError(f"needs finite observations, such as Discrete, but the env has {brief(space)}")
            self.states = math.prod(self._counts)
            if self.states > MAX_STATES:
                raise InputError(f"takes at most {MAX_STATES:,} states, but the env has {self.states:,}")
        else:
            if (columns := sum(part.width for part in self.parts if part.one_hot)) > MAX_CHOICES:
                problem = f"takes at most {MAX_CHOICES:,} one-hot columns, but {brief(space)} needs {columns:,}"
                raise InputError(f"{problem}; describe the state by a Box or by several small coordinates")
            small = all(part.counts or part.is_bytes for part in self.parts)
            self.dtype = np.dtype(np.uint8 if small else np.float32)
            is_box = isinstance(space, spaces.Box)
            self.shape = (space.shape or (1,)) if is_box else (sum(part.width for part in self.parts),)
        self.awaits_origin = standardized and encoding is None and any(part.is_wide for part in self.parts)
        """Whether the next observation sets the origin. Until it has, copies of this object would disagree."""
        self._is_box = isinstance(space, spaces.Box)
        self._choose_cast()
        self._is_bytes = self._is_box and self.parts[0].is_bytes
        self._is_index = form == "index" and isinstance(space, spaces.Discrete)
        self._first = int(getattr(space, "start", 0)) if self._is_index else 0
        inner = space.spaces if isinstance(space, spaces.Tuple) else ()
        ranges = [range(one.start, one.start + one.n) for one in inner if isinstance(one, spaces.Discrete)]
        self._ranges = ranges if len(ranges) == len(inner) else []

    def _choose_cast(self) -> None:
        self._only_cast = self._is_box and not self.awaits_origin and self.parts[0].origin is None

    @property
    def encoding(self) -> list[dict[str, Any]]:
        """As JSON values, all that a policy needs to know of each part besides its space."""
        return [
            {"scale": part.scale, "origin": None if part.origin is None else listed(part.origin)} for part in self.parts
        ]

    @property
    def origin(self) -> Array:
        """float64, in the shape of an array observation: added to one, it gives the env's own numbers."""
        origins = [np.zeros(part.width) if part.origin is None else part.origin for part in self.parts]
        return np.concatenate(origins, dtype=np.float64).reshape(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def encode(self, observations: Sequence[Any]) -> Array:
        """A new array from a list of single observations."""
        if self._is_index and len(observations) == 1 and type(observations[0]) in _PLAIN_INTEGERS:
            if 0 <= (state := observations[0] - self._first) < self.states:
                return np.array((state,), np.int64)
        elif self._is_index and min(observations) >= self._first and max(observations) < self._first + self.states:
            index = np.array(observations).reshape(len(observations))
            if index.dtype.kind in "biu":
                index = index.astype(np.int64, copy=False)
                return index - self._first if self._first else index
        if self._is_box:
            return self.encode_batch(observations)
        if self.form == "index" and (listed := self._tuple_indices(observations)):
            return np.array(listed, np.int64)
        return self._join([[part.of(one) for one in observations] for part in self.parts])

    def encode_batch(self, batch: Any) -> Array:
        """A new array from the batched form of a vector env, where Dicts and Tuples hold arrays."""
        if self._is_index and getattr(batch, "dtype", None) == np.int64 and batch.ndim == 1:
            index: Array = batch - self._first
            unsigned = index.view(np.uint64)  # One comparison then checks both bounds.
            if unsigned[unsigned.argmax()] < self.states:
                return index
        if not self._only_cast:
            return self._join([part.of(batch) for part in self.parts])
        array = _bytes(np.array(batch), self.parts[0]) if self._is_bytes else np.array(batch, self.dtype)
        return array if array.shape[1:] == self.shape else _rows(array, self.parts[0]).reshape(-1, *self.shape)

    def coordinates(self, index: Array) -> Array:
        """[N,K]: the values, as the env gives them, of the states of a finite space with these indices."""
        start = np.hstack([part.start for part in self.parts])
        return np.asarray(np.stack(np.unravel_index(index, self._counts), axis=1) + start)

    def encode_index(self, index: Array) -> Array:
        """A new array from the indices of states of a finite space."""
        values = np.split(self.coordinates(index), np.cumsum([len(part.counts) for part in self.parts])[:-1], axis=1)
        shapes = [(len(index), *(part.space.shape or ())) for part in self.parts]
        return self._join(list(map(np.reshape, values, shapes)))

    def _tuple_indices(self, observations: Sequence[Any]) -> list[int] | None:
        """For tuples of Discrete values, plain Python is quicker than NumPy. None leaves all else to ``_join``."""
        if not self._ranges:
            return None
        indices = []
        for one in observations:
            if type(one) is not tuple or len(one) != len(self._ranges):
                return None
            index = 0
            for value, values in zip(one, self._ranges, strict=True):
                if not (isinstance(value, int | np.integer) and (number := int(value)) in values):
                    return None
                index = index * len(values) + number - values.start
            indices.append(index)
        return indices

    def _join(self, values: list[Any]) -> Array:
        columns = [_rows(np.asarray(value), part) for value, part in zip(values, self.parts, strict=True)]
        if self.form == "index":
            return np.asarray(np.ravel_multi_index(tuple(np.hstack(columns).T), self._counts), np.int64)
        if self.awaits_origin:
            self.parts = [part.centred_on(column[0]) for column, part in zip(columns, self.parts, strict=True)]
            self.awaits_origin = False
            self._choose_cast()
        flat, at = np.zeros((len(columns[0]), self.size), self.dtype), 0
        for column, part in zip(columns, self.parts, strict=True):
            if part.one_hot:
                np.put_along_axis(flat, at + np.cumsum(part.counts) - part.counts + column, 1, axis=1)
            else:
                flat[:, at : at + part.width] = column if part.origin is None else column - part.origin
            at += part.width
        return flat.reshape(-1, *self.shape) if self._is_box else flat


def _rows(values: Array, part: Part) -> Array:
    """[N,K] from one part of N observations, counted from 0 if it is finite."""
    expected = part.space.shape or ()
    if [n for n in values.shape[1:] if n != 1] != [n for n in expected if n != 1]:
        raise ValueError(f"an observation has the shape {values.shape[1:]}, but {brief(part.space)} has {expected}")
    rows = values.reshape(len(values), -1)
    if not part.counts:
        return _bytes(rows, part) if part.is_bytes else rows
    index = rows - part.start
    inside = (index >= 0) & (index < part.counts)
    if index.dtype.kind == "f":
        inside &= index == np.floor(index)
    if not inside.all():
        raise ValueError(f"the observation {values[~inside.all(1)][0]} is outside {brief(part.space)}")
    return index.astype(np.int64, copy=False)


def _bytes(values: Array, part: Part) -> Array:
    """Refuses what a cast would ruin, such as an image that a wrapper has scaled to [0,1] under its old space."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore"):
        cast = values.astype(np.uint8)
    if (ruined := cast != values).any():
        raise ValueError(
            f"an observation holds {values[ruined][0]}, but {brief(part.space)} has the dtype uint8; "
            "declare a float32 space, or leave the bytes as they are"
        )
    return cast
