"""The wrappers around an env, and the time limit among them."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import Wrapper
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit


class Adapter:
    """Marks a wrapper of ours, for single or vector envs. It holds no state, and is no part of the env's identity."""

    env: Any

    def __init__(self, env: Any) -> None:
        super().__init__(env)  # type: ignore[call-arg]  # The next class is Wrapper or VectorWrapper.


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the env itself."""
    yield env
    if isinstance(env, Wrapper | VectorWrapper):
        yield from layers(env.env)


def wrap_layer(env: Any, layer: Any, wrap: Callable[[Any], Any]) -> Any:
    """``env``, with ``wrap(layer)`` in the place of one of its layers."""
    if layer is env:
        return wrap(env)
    next(outer for outer in layers(env) if outer.env is layer).env = wrap(layer)
    return env


def describe_env(env: Any) -> str:
    """What a made env shows of itself: its wrappers and, if Gymnasium made it, its id and arguments."""
    unseen = OrderEnforcing | PassiveEnvChecker | Adapter
    names = [type(layer).__name__ for layer in layers(env) if not isinstance(layer, unseen)]
    if spec := getattr(env.unwrapped, "spec", None):
        plain = {key: value for key, value in spec.kwargs.items() if isinstance(value, bool | int | float | str)}
        names[-1] = " ".join([spec.id, *(f"{key}={plain[key]!r}" for key in sorted(plain) if key != "render_mode")])
    return " around ".join(names)


def single_spaces(env: Any) -> tuple[Any, Any]:
    """The observation and action space of one env, or of one row of a vector env."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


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
