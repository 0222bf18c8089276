"""The compiled env that does exactly what a given Gymnasium env does."""

import sys
from typing import Any

from gymnasium import Env

from rlframe.compiled.definition import CompiledEnv
from rlframe.compiled.gymnasium_envs import CompiledSingleEnv
from rlframe.errors import InputError
from rlframe.run.envs.restoring import ADDED_BY_MAKE
from rlframe.run.wrappers import Adapter, layers, limiters
from rlframe.wiring import registry


def compiled_form(env: Env[Any, Any]) -> tuple[CompiledEnv, int | None]:
    """Its rules and its time limit. Raises an InputError where anything about ``env`` would be lost."""
    *wrappers, inner = layers(env)
    rules, limits = _rules(inner), [layer._max_episode_steps for layer in limiters(env)]
    if lost := [layer for layer in wrappers if type(layer) not in ADDED_BY_MAKE]:
        name = type(min(lost, key=lambda layer: isinstance(layer, Adapter))).__name__
        raise InputError(f"a compiled env cannot run inside the wrapper {name}")
    if replaced := [name for layer in layers(env) for name in _methods(layer) if _is_replaced(layer, name)]:
        raise InputError(f"the env's {replaced[0]} has been replaced")
    if inner.render_mode == "human":
        raise InputError("a compiled env cannot honour render_mode=human")
    if tuple(rules.spaces()[:2]) != (env.observation_space, env.action_space):
        raise InputError(f"the env has other spaces than the compiled {type(rules).__name__}")
    if isinstance(inner, CompiledSingleEnv) and inner.copies.time_limit:
        limits.append(inner.copies.time_limit)
    return rules, min(limits, default=None)


def _methods(layer: Any) -> list[str]:
    """``reset``, ``step`` and the private methods that they may call, such as Acrobot's ``_terminal``."""
    own = [name for name, value in vars(type(layer)).items() if callable(value)]
    return ["reset", "step", *(name for name in own if name.startswith("_") and not name.endswith("__"))]


def _is_replaced(layer: Any, name: str) -> bool:
    method, home = getattr(layer, name), next(cls.__module__ for cls in type(layer).__mro__ if name in vars(cls))
    if home.startswith("gymnasium."):  # It has no decorators, so one that copies `__module__` is a patch.
        return getattr(method, "__globals__", None) is not vars(sys.modules[home])
    return getattr(method, "__module__", None) != home


def _rules(inner: Any) -> CompiledEnv:
    if type(inner) is CompiledSingleEnv:
        return inner.program.rules
    name, known = f"{type(inner).__module__}:{type(inner).__qualname__}", []
    for entry in registry.entries(CompiledEnv.kind):
        rules = registry.load(entry.kind, registry.shortest_name(entry))
        if issubclass(rules, CompiledEnv) and rules.stands_for:
            if rules.stands_for == name:
                return rules.like(inner)
            known.append(rules.__name__)
    raise InputError(f"{type(inner).__name__} has no compiled form, unlike {', '.join(known)}")
