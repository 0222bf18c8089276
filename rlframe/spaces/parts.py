"""The parts of an observation space: which are images, and which hold numbers too large for float32."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.spaces.description import Space, choices

MIN_SIDE = 5
"""Of an image. A narrower array is more likely a table or a stack of vectors."""
LARGE = 1024
"""From here on, neighbouring float32 numbers are more than 1e-4 apart, the least spread that is standardised."""
MIN_LEVELS = 1024
"""With fewer float32 numbers than this between its bounds, a coordinate is counted from its lower bound."""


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
        part = replace(part, scale=_pixel_scale(space)) if part.is_image else part
        yield part.centred_on(_unresolved_low(space)) if part.is_wide else part
    elif finite := choices(space):
        yield Part(path, space, tuple(finite[0].tolist()), finite[1])
    else:
        raise InputError(
            f"cannot observe {brief(space)}; use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        )


def _pixel_scale(image: spaces.Box) -> float | None:
    """None unless the bounds are those of pixels. Other bounds say little about the size of the values."""
    if (image.high == 255).all() and (image.low >= 0).all():
        return 1 / 255
    return 1.0 if (image.high <= 1).all() and (image.low >= -1).all() else None


def _unresolved_low(space: spaces.Box) -> Array:
    """The lower bound of the coordinates whose range float32 cannot resolve, and 0 for the others."""
    low, high = space.low.ravel(), space.high.ravel()
    half_range = high / 2 - low / 2
    narrow = (high > low) & (half_range < MIN_LEVELS * float(np.finfo(np.float32).eps) * np.abs(low / 2))
    return np.where(narrow, low, 0)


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
