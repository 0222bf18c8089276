"""Finds what an env keeps from one episode to the next, which replaying the last episode cannot bring back."""

import logging
import zlib
from collections import deque
from typing import Any

import numpy as np
from gymnasium import wrappers

from rlframe.run.layers import Adapter, layers

DEPTH = 2
"""How far into the objects that an env holds it looks."""
SMALL = 256
"""A container of more items counts by its length."""
_NUMBERS, _CONTAINERS = int | float | np.generic | np.ndarray, list | tuple | dict | set | deque


def plain_attributes(env: Any) -> dict[str, int]:
    """By name, a checksum of each number, array, generator and container in the user's own layers."""
    found: dict[str, int] = {}
    for layer in layers(env):
        is_known = type(layer).__module__.partition(".")[0] in ("gymnasium", "ale_py") or isinstance(layer, Adapter)
        if not is_known or isinstance(layer, wrappers.NormalizeReward):
            _gather(layer, type(layer).__name__, found, DEPTH)
    return found


def _gather(holder: Any, path: str, found: dict[str, int], depth: int) -> None:
    for name, value in vars(holder).items():
        if isinstance(value, np.random.Generator | np.random.RandomState):
            generator: Any = value
            plain: Any = getattr(generator, "bit_generator", None) or generator._bit_generator
            found[f"{path}.{name}"] = zlib.crc32(repr(plain.state).encode())
        elif isinstance(value, _NUMBERS | _CONTAINERS):
            found[f"{path}.{name}"] = _checksum(value, DEPTH)
        elif depth > 1 and name != "env" and _may_hold_state(value):
            _gather(value, f"{path}.{name}", found, depth - 1)


def _checksum(value: Any, depth: int) -> int:
    if isinstance(value, _NUMBERS) and np.asarray(value).dtype.kind in "biuf":
        return zlib.crc32(np.asarray(value, np.float64).tobytes())
    if not isinstance(value, _CONTAINERS):
        return zlib.crc32(ascii(value).encode()) if isinstance(value, str) else 0
    if not depth or len(value) > SMALL:
        return len(value)
    items = [_checksum(item, depth - 1) for item in ([*value, *value.values()] if isinstance(value, dict) else value)]
    return zlib.crc32(repr(sorted(items) if isinstance(value, set) else items).encode())


def _may_hold_state(value: Any) -> bool:
    is_plumbing = type(value).__module__.startswith(("gymnasium.spaces", "builtins", "logging"))
    return hasattr(value, "__dict__") and not (callable(value) or is_plumbing)


def warn_of_hidden_state(env: Any, saved: dict[str, int]) -> None:
    now = plain_attributes(env)
    if names := [name for name in saved if now.get(name, saved[name]) != saved[name]]:
        logging.getLogger("rlframe").warning(
            "replaying the env's episode did not bring back %s; if later episodes depend on that, the run differs "
            "from an unbroken one. An env with state_dict and load_state_dict resumes exactly",
            ", ".join(names[:5]),
        )
