"""The wrappers around an env, and the time limit among them."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import Wrapper
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rlframe.run.fingerprint import bindings


class Adapter:
    """Marks a wrapper of ours, for single or vector envs. It holds no state, and is no part of the env's identity."""

    env: Any

    def __init__(self, env: Any) -> None:
        super().__init__(env)  # type: ignore[call-arg]  # The next class is Wrapper or VectorWrapper.


class Spliced(Adapter):
    """May stand below a user's wrapper, whose ``self.env.distance`` must still reach the layer that it wrapped."""

    def __init__(self, env: Any, **own: Any) -> None:
        super().__init__(env)
        vars(self).update(own, _forwards=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_forwards" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_forwards" in vars(self) and name not in vars(self):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)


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
    """What a made env shows of itself: its wrappers, its time limit and, if Gymnasium made it, its id and arguments."""
    unseen = OrderEnforcing | PassiveEnvChecker | Adapter
    names = [type(layer).__name__ for layer in layers(env) if not isinstance(layer, unseen)]
    if spec := getattr(env.unwrapped, "spec", None):
        kwargs = sorted(item for item in spec.kwargs.items() if item[0] != "render_mode")
        names[-1] = " ".join([spec.id, *(f"{key}={_shown(value)}" for key, value in kwargs)])
    return " around ".join(names) + (f" with a time limit of {limit}" if (limit := time_limit(env)) else "")


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, bool | int | float | str | None) else f"<{bindings(value)[0]!s:.8}>"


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
