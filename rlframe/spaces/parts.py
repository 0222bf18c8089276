"""The parts of an observation space: which are images, and which hold numbers too large for float32."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.spaces.description import Space, choices

MIN_SIDE = 5
"""Of an image. A narrower array is more likely a table or a stack of vectors."""
LARGE = 1024
"""From here on, neighbouring float32 numbers are more than 1e-4 apart, the least spread that is standardised."""


@dataclass(frozen=True)
class Part:
    """A Box or a finite space, and the keys that lead to it through Dicts and Tuples."""

    path: tuple[Any, ...]
    space: Space
    counts: tuple[int, ...] = ()
    """For a finite space, how many values each coordinate has; empty for a Box."""
    start: Array | int = 0
    scale: float | None = None
    """For pixels, the factor that a deep policy applies to them. Other numbers have None, and may be standardised."""
    origin: Array | None = None
    """[width], subtracted before the cast to float32. None stands for zeros."""

    def __post_init__(self) -> None:
        if self.origin is not None:  # Integers are subtracted as integers, since float64 cannot hold them all.
            exact = np.int64 if np.can_cast(self.space.dtype or float, np.int64) else np.float64
            origin = np.full(self.width, self.origin, exact)
            object.__setattr__(self, "origin", origin if origin.any() else None)

    def of(self, observation: Any) -> Any:
        """This part of an observation, or of a batch of them."""
        for key in self.path:
            observation = observation[key]
        return observation

    @property
    def one_hot(self) -> bool:
        return bool(self.counts) and not isinstance(self.space, spaces.MultiBinary)

    @property
    def is_bytes(self) -> bool:
        return not self.counts and self.space.dtype == np.uint8

    @property
    def is_image(self) -> bool:
        """Whether it is [H,W] of uint8, [C,H,W], [H,W,C] or a stack [K,...] of these two, with sides of at least 5."""
        shape = self.space.shape or ()
        has_image_axes = len(shape) in (3, 4) or (len(shape) == 2 and self.is_bytes)
        return has_image_axes and not self.one_hot and min(image_sides(shape)) >= MIN_SIDE

    @property
    def is_wide(self) -> bool:
        """Whether it holds numbers, other than pixels, that a cast to float32 may round."""
        return not self.counts and self.scale is None and not np.can_cast(self.space.dtype or float, np.float32)

    @property
    def width(self) -> int:
        """The columns that it takes in a flat array."""
        return sum(self.counts) if self.one_hot else math.prod(self.space.shape or ())

    def centred_on(self, values: Array) -> Self:
        """With those of ``values`` [width] that are large as its origin."""
        large = np.isfinite(values) & (np.abs(values) >= LARGE)
        return replace(self, origin=np.where(large, values, 0)) if self.is_wide else self


def parts_of(space: Space, path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from parts_of(inner, (*path, key))
    elif isinstance(space, spaces.Box):
        part = Part(path, space)
        yield replace(part, scale=1 / 255) if part.is_bytes and (space.high == 255).all() else part
    elif finite := choices(space):
        yield Part(path, space, tuple(finite[0].tolist()), finite[1])
    else:
        raise InputError(
            f"cannot observe {brief(space)}; use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        )


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """(84,84,3) does, and (3,84,84) does not. If no two sides are equal, the smaller outer axis is the channels."""
    if len(shape) == 2:
        return False
    first, middle, last = shape[-3:]
    return middle != last and (first == middle or last < first)


def image_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The height and the width."""
    return shape[-3:-1] if has_channels_last(shape) else shape[-2:]


def brief(space: Space) -> str:
    return f"a Box of shape {space.shape}" if isinstance(space, spaces.Box) else f"{space!s:.120}"
