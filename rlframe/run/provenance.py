"""What a run was made with, and how a stored config finds the same plugins again."""

import platform
from typing import Any

from rlframe.errors import InputError
from rlframe.interfaces.state import State
from rlframe.run.config import RunConfig
from rlframe.run.factory import MakeEnv
from rlframe.run.fingerprint import bindings, version
from rlframe.run.identity import code_identity, factory_identity
from rlframe.run.store import FORMAT
from rlframe.wiring import registry
from rlframe.wiring.component import components
from rlframe.wiring.registry import canonical

PLUGIN_FIELDS = ("kind", "name", "distribution", "version")


def provenance(config: RunConfig, env: MakeEnv | None) -> State:
    """Take it before any env is made, since that may change what a factory closes over."""
    entries = {registry.entry_of(type(component)) for component in components(config)}
    return {
        "format": FORMAT,
        "versions": {"python": platform.python_version()}
        | {package: version(package) for package in ("rlframe", "torch", "gymnasium", "numpy")},
        "plugins": [
            {field: getattr(entry, field) for field in PLUGIN_FIELDS}
            for entry in sorted(entries, key=lambda entry: (entry.kind, entry.name))
        ],
        "code": code_identity(config, env),
        "factory": factory_identity(env),
        "factory_code": None if env is None else bindings(env)[1],
    }


def with_same_plugins(config: Any, plugins: list[State]) -> Any:
    """Say what to install where a plugin is missing; where its name has become ambiguous, settle it."""
    for plugin in plugins:
        kind, name, distribution = plugin["kind"], plugin["name"], plugin["distribution"]
        offers = [entry for entry in registry.entries(kind) if entry.name == name]
        if not offers and distribution == registry.LOCAL:
            raise InputError(f"the {kind} {name!r} came from a file; pass it again as --plugin, or register it")
        if not offers:
            raise InputError(f"the {kind} {name!r} is not installed; install {distribution} {plugin['version']}")
        if len(offers) > 1:
            config = _qualified(config, name, distribution)
    return config


def _qualified(value: Any, name: str, distribution: str) -> Any:
    if isinstance(value, list):
        return [_qualified(item, name, distribution) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {key: item if key == "env" else _qualified(item, name, distribution) for key, item in value.items()}
    return inner | ({"name": f"{distribution}:{name}"} if canonical(str(value.get("name"))) == name else {})
