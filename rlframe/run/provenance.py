"""What a run was made with, and the checks before a stored config is acted on."""

import importlib.machinery
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from rlframe.errors import InputError
from rlframe.interfaces.state import State
from rlframe.run.config import RunConfig
from rlframe.run.lookup import wrapper_module
from rlframe.run.store import FORMAT
from rlframe.wiring import registry
from rlframe.wiring.component import components
from rlframe.wiring.registry import canonical


def provenance(config: RunConfig) -> State:
    entries = {registry.entry_of(type(component)) for component in components(config)}
    fields = ("kind", "name", "distribution", "version")
    return {
        "format": FORMAT,
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in ("rlframe", "torch", "gymnasium", "numpy")},
        "plugins": [
            {field: getattr(entry, field) for field in fields}
            for entry in sorted(entries, key=lambda entry: (entry.kind, entry.name))
        ],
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


def refuse_imports_from(folder: Path, env: Any) -> None:
    """A stored config may name modules, but none that came with it."""
    env = env if isinstance(env, dict) else {"id": env}
    wrappers = env.get("wrappers") or []
    names = [
        one.get("name") if isinstance(one, dict) else one
        for one in (wrappers if isinstance(wrappers, list) else [wrappers])
    ]
    folder = folder.resolve()
    for module in [str(env.get("id")).rpartition(":")[0], *(wrapper_module(str(name)) for name in names)]:
        for origin in _origins(module):
            if origin.is_relative_to(folder) and not origin.is_relative_to(Path(sys.prefix).resolve()):
                raise InputError(
                    f"{module} would be imported from the run's own folder; if you trust {origin}, pass it as --plugin"
                )


def _origins(module: str) -> list[Path]:
    """The files that importing ``module`` would run, found without running any."""
    origins, search = [], None
    parts = module.split(".") if module else []
    for depth, part in enumerate(parts, 1):
        if (imported := sys.modules.get(".".join(parts[:depth]))) is not None:
            search = list(getattr(imported, "__path__", ()))
            continue
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None:
            break
        if spec.origin:
            file = Path(spec.origin)
            origins += [file.resolve(), file.parent.resolve() / file.name]
        # A namespace package's own list would look itself up again, under its short name.
        roots = sys.path if search is None else search
        search = [str(Path(root, part)) for root in roots] if spec.submodule_search_locations is not None else []
    return origins
