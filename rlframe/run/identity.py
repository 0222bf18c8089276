"""What "the same env and settings" means, for ``evaluate``, ``resume``, the best policy and sweeps."""

import json
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rlframe.run.config import RunConfig
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.fingerprint import (
    VERSIONED,
    Module,
    bindings,
    file_content,
    fingerprint,
    named_files,
    obstacle,
    packages,
    version,
)
from rlframe.run.lookup import env_spec, wrapper_class
from rlframe.run.processes.code import portable_entry_point
from rlframe.run.processes.module_data import envs_at_work, own_data
from rlframe.wiring import registry
from rlframe.wiring.component import components

_ENGINES = {"mujoco": "mujoco", "box2d": "box2d", "ale_py": "ale-py"}
"""By a word in an env's entry point, the distribution that does its physics."""
_began_as: dict[str | None, str] = {}
"""For a factory that a run has changed, as by adding to a list of the envs made so far, the identity that it had."""


def code_identity(config: RunConfig, env: MakeEnv | None) -> str | None:
    """A digest of all that shapes a run beyond its settings, or None where that cannot be known.

    It covers the env or its factory, the wrappers, the plugins, ``--plugin`` files, the data files that the
    settings name, and the libraries. It is the same in a worker, and for every seed.
    """
    return fingerprint(*_code(config, env))


def data_identity(config: RunConfig, env: MakeEnv | None) -> str | None:
    """A digest of the values that the user's modules among that code hold now, such as ``my_env.GRAVITY``.

    It is apart from ``code_identity``, since an env may change them as it runs, as with a counter or a cache.
    """
    return fingerprint(_data(config, env))


def incomparable(config: RunConfig, env: MakeEnv | None) -> str | None:
    """The type of the object for which ``code_identity`` is None."""
    return obstacle(_code(config, env))


def mentioned_files(config: RunConfig, env: MakeEnv | None) -> set[str]:
    return named_files(_code(config, env), _data(config, env))


def _data(config: RunConfig, env: MakeEnv | None) -> list[Any]:
    used, held = packages(*_code(config, env)), sorted(own_data().items())
    data = [sorted(values.items()) for name, values in held if name.partition(".")[0] in used]
    return [(path, pickle.loads(pickled)) for values in data for path, pickled in values]


def _code(config: RunConfig, env: MakeEnv | None) -> tuple[Any, ...]:
    vector = config.env.vector.vector_wrappers
    factory, texts = EnvFactory(config.env, env), _texts([config.env.to_config(), config.agent.to_config()])
    return (
        factory.make or _registration(str(config.env.id)),
        [wrapper_class(wrapper["name"], vector=vector) for wrapper in config.env.wrappers],
        [type(component) for component in components([config.agent, config.env])],
        [_plugin_module(source) for source in registry.added_sources()],
        [file_content(text) for text in texts if _may_be_a_file(text)],
        [Module("rlframe"), Module("rlframe_plugins"), sys.version_info[:2], *map(version, sorted(VERSIONED))],
    )


def _registration(env_id: str) -> list[Any]:
    spec = env_spec(env_id)
    points = [portable_entry_point(spec.entry_point), portable_entry_point(spec.vector_entry_point)]
    points += [one.entry_point for one in spec.additional_wrappers]
    code = [(Module(one.partition(":")[0]), one.partition(":")[2]) if isinstance(one, str) else one for one in points]
    engines = [version(name) for word, name in _ENGINES.items() if word in str(points[0])]
    return [code, engines, spec.kwargs, spec.max_episode_steps, [one.kwargs for one in spec.additional_wrappers]]


def _plugin_module(source: str) -> Any:
    files = (
        module for module in list(sys.modules.values()) if getattr(module, "__dict__", {}).get("__file__") == source
    )
    return next(files, Module(source))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _may_be_a_file(text: str) -> bool:
    return "." in text or "/" in text or "\\" in text


def factory_identity(make: MakeEnv | None) -> str | None:
    """Tells one factory from another, but not from itself after an edit: its name, and the values bound to it."""
    found = None if make is None else bindings(make)[0]
    return _began_as.get(found, found) if found else None


def changes_by_itself(identity: str | None) -> bool:
    return identity is not None and identity in _began_as.values()


@contextmanager
def in_use(make: MakeEnv | None) -> Iterator[None]:
    """For a block that makes and plays envs. What they change, in modules or in their factory, is no new setting."""
    before = factory_identity(make)
    try:
        with envs_at_work():
            yield
    finally:
        if before and (after := factory_identity(make)) not in (before, None):
            _began_as[after] = before


def differences(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """The paths at which two stored configs differ."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in dict.fromkeys([*before, *after]):
            inner = f"{path}.{key}".lstrip(".")
            yield from differences(before[key], after[key], inner) if key in before and key in after else [inner]
    elif json.dumps(before, sort_keys=True) != json.dumps(after, sort_keys=True):  # NaN equals itself; 1 is not True.
        yield path
