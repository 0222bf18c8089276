"""A space as JSON values, so that a policy file needs no env."""

from typing import Any

import numpy as np
from gymnasium import spaces

Space = spaces.Space[Any]

MAX_CHOICES = 10_000_000
"""The most discrete actions, and the most one-hot columns of an observation."""


def describe_space(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            return {"type": "Box", "low": listed(space.low), "high": listed(space.high)} | _layout(space)
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)} | _layout(space)
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()} | _layout(
                space
            )
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [describe_space(part) for part in space.spaces]}
        case spaces.Dict():
            return {
                "type": "Dict",
                "keys": list(space.spaces),
                "spaces": list(map(describe_space, space.values())),
            }
    raise ValueError(f"{space} is not supported")


def _layout(space: Space) -> dict[str, Any]:
    return {"shape": list(space.shape or ()), "dtype": str(space.dtype)}


def listed(array: np.ndarray) -> Any:
    """One number where all are the same, as in the bounds of an image."""
    return array.flat[0].item() if len(np.unique(array)) == 1 else array.tolist()


def space_from_description(description: dict[str, Any]) -> Space:
    match description:
        case {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, dtype=dtype, start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Tuple", "spaces": parts}:
            return spaces.Tuple(map(space_from_description, parts))
        case {"type": "Dict", "keys": keys, "spaces": parts}:
            return spaces.Dict(list(zip(keys, map(space_from_description, parts), strict=True)))
    raise ValueError(f"{description.get('type')!r} is not a kind of space")


def choices(space: Space) -> tuple[np.ndarray, np.ndarray] | None:
    """For a finite space, the number of values of each coordinate and the first of them, both [K]."""
    match space:
        case spaces.Discrete():
            return np.array([space.n], np.int64), np.array([space.start], np.int64)
        case spaces.MultiDiscrete():
            return space.nvec.astype(np.int64).ravel(), space.start.astype(np.int64).ravel()
        case spaces.MultiBinary():
            return np.full(space.shape, 2).ravel(), np.zeros(space.shape, np.int64).ravel()
    return None
