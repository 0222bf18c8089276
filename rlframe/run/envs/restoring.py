"""What it takes to restore an env.

It may save itself with ``state_dict``. Otherwise its episode is replayed: an ``Engine`` starts that again where
``reset(seed=...)`` falls short, and what the env keeps from one episode to the next, and so loses, is reported.
"""

import logging
import sys
import zlib
from collections import deque
from typing import Any

import numpy as np
from gymnasium import wrappers

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State, capture, restore
from rlframe.run.wrappers import Adapter, layers, limiters

ADDED_BY_MAKE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


def saves_itself(layer: Any) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")


def has_own_state(env: Any) -> bool:
    """Whether the env and every wrapper around it can be saved."""
    return all(
        saves_itself(layer) or type(layer) in ADDED_BY_MAKE or isinstance(layer, Adapter) for layer in layers(env)
    )


def is_standard(env: Any) -> bool:
    """Whether the env and all its wrappers are Gymnasium's or ALE's, whose ways are known."""
    return all(map(_is_standard_layer, layers(env)))


def _is_standard_layer(layer: Any) -> bool:
    return type(layer).__module__.partition(".")[0] in ("gymnasium", "ale_py") or isinstance(layer, Adapter)


def generator_state(env: Any) -> Any:
    """None where the env has not used its ``np_random``: asking for that would make one, from entropy."""
    return capture(vars(env.unwrapped).get("_np_random"), "np_random")


def save_own_state(env: Any) -> list[State]:
    return [capture(layer, type(layer).__name__) for layer in layers(env) if saves_itself(layer)]


def load_own_state(env: Any, states: list[State], generator: State | None, elapsed: int) -> None:
    for layer, state in zip(filter(saves_itself, layers(env)), states, strict=True):
        restore(layer, state)
    for limiter in limiters(env):
        limiter._elapsed_steps = elapsed
    if generator is not None:
        restore(env.np_random, generator)


class Engine:
    """The usual case: the seed says it all."""

    def origin(self, env: Any) -> Array | None:
        """What the next episode of an env that has played one starts from, besides its seed."""
        return None

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        return env.reset(seed=seed)


class _Atari(Engine):
    """A seed makes ALE load its ROM again, which is slow. So later episodes start from the emulator's saved state."""

    def origin(self, env: Any) -> Array:
        return np.frombuffer(env.unwrapped.ale.cloneState(include_rng=True).serialize(), np.uint8)

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        if origin is None or seed is None:
            return env.reset(seed=seed)
        env.unwrapped.ale.restoreState(sys.modules["ale_py"].ALEState(origin.tobytes()))
        env.unwrapped.np_random = np.random.default_rng(seed)
        return env.reset()


class _Box2D(Engine):
    """These envs keep one world for all episodes, and the order of its contacts depends on the earlier ones."""

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        inner = env.unwrapped
        inner._destroy()
        inner.world = type(inner.world)(gravity=inner.world.gravity.copy())
        return env.reset(seed=seed)


_ENGINES = {
    "ale_py.env.AtariEnv": _Atari,
    "gymnasium.envs.box2d.bipedal_walker.BipedalWalker": _Box2D,
    "gymnasium.envs.box2d.car_racing.CarRacing": _Box2D,
}


def engine_of(env: Any) -> Engine:
    names = (f"{cls.__module__}.{cls.__name__}" for cls in type(env.unwrapped).__mro__)
    return next((_ENGINES[name] for name in names if name in _ENGINES), Engine)()


DEPTH = 2
"""How far into the objects that an env holds it looks."""
SMALL = 256
"""A container of more items counts by its length."""
_NUMBERS, _CONTAINERS = int | float | np.generic | np.ndarray, list | tuple | dict | set | deque


def plain_attributes(env: Any) -> dict[str, int]:
    """By name, a checksum of each number, array, generator and container in the user's own layers."""
    found: dict[str, int] = {}
    for layer in layers(env):
        if not _is_standard_layer(layer) or isinstance(layer, wrappers.NormalizeReward):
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
