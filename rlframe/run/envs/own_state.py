"""Envs that save themselves with ``state_dict`` and ``load_state_dict``."""

from typing import Any

from gymnasium import wrappers

from rlframe.interfaces.state import State, capture, restore
from rlframe.run.layers import Adapter, layers, limiters

_ADDED_BY_MAKE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


def _saves_itself(layer: Any) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")


def has_own_state(env: Any) -> bool:
    """Whether the env and every wrapper around it can be saved."""
    return all(
        _saves_itself(layer) or type(layer) in _ADDED_BY_MAKE or isinstance(layer, Adapter) for layer in layers(env)
    )


def generator_state(env: Any) -> Any:
    """None where the env has not used its ``np_random``: asking for that would make one, from entropy."""
    return capture(vars(env.unwrapped).get("_np_random"), "np_random")


def save_own_state(env: Any) -> list[State]:
    return [capture(layer, type(layer).__name__) for layer in layers(env) if _saves_itself(layer)]


def load_own_state(env: Any, states: list[State], generator: State | None, elapsed: int) -> None:
    for layer, state in zip(filter(_saves_itself, layers(env)), states, strict=True):
        restore(layer, state)
    for limiter in limiters(env):
        limiter._elapsed_steps = elapsed
    if generator is not None:
        restore(env.np_random, generator)
