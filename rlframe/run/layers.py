"""The wrappers around an env, and the time limit among them."""

from collections.abc import Iterator
from typing import Any

from gymnasium import Wrapper
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers import TimeLimit


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the env itself."""
    yield env
    if isinstance(env, Wrapper | VectorWrapper):
        yield from layers(env.env)


def limiters(env: Any) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, TimeLimit)]


def time_limit(env: Any) -> int | None:
    limits = [layer._max_episode_steps for layer in limiters(env)]
    return min(limits, default=getattr(env.unwrapped.spec, "max_episode_steps", None))


def with_time_limit(env: Any, steps: int) -> Any:
    """A second TimeLimit could shorten episodes, but not lengthen them."""
    if found := limiters(env):
        found[0]._max_episode_steps = steps
        return env
    return TimeLimit(env, steps)
