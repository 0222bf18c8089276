"""Brings the state in a file of an older format to the current one, as the file is read."""

import numpy as np
from gymnasium.spaces import Box

from rlframe.interfaces.state import State
from rlframe.spaces import space_from_description
from rlframe.spaces.description import Space, listed
from rlframe.spaces.parts import parts_of


def upgraded(state: State, version: int) -> State:
    if version == 1 and "spaces" in state:
        spaces = state["spaces"]
        spaces["observation_encoding"] = _observation_encoding_1(space_from_description(spaces["observation"]))
        spaces["action_encoding"] = _action_encoding_1(space_from_description(spaces["action"]))
    return state


def _observation_encoding_1(space: Space) -> list[State]:
    """Format 1 stored no encoding. All uint8 up to 255 counted as pixels, nothing else did, and nothing was centred."""
    pixels = [
        part.is_bytes and isinstance(part.space, Box) and (part.space.high == 255).all() for part in parts_of(space)
    ]
    return [{"scale": 1 / 255 if is_pixels else None, "origin": None} for is_pixels in pixels]


def _action_encoding_1(space: Space) -> State:
    """Every bound below 1e30 counted, and a coordinate without both kept the env's own zero."""
    if not isinstance(space, Box):
        return {}
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    bounded = (np.abs(low) < 1e30) & (np.abs(high) < 1e30)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return {"bounded": bool(bounded.all()), "centre": listed((high + low) / 2), "radius": listed((high - low) / 2)}
