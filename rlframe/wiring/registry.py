"""Which plugins exist. Listing imports only hook modules; a component is imported when it is named."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import logging
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar, cast, overload

import pluggy

from rlframe.errors import InputError, place, unknown
from rlframe.machine import user_path
from rlframe.wiring.hooks import hook_manager, hookimpl, is_built_in

if TYPE_CHECKING:
    from rlframe.wiring.component import Component

FIRST_KINDS = ("agent", "buffer", "estimator", "solver")
"""Listed before the others."""
LOCAL = "local"
"""Stands for the distribution of a component that was registered without packaging."""

C = TypeVar("C", bound="type[Component]")
log = logging.getLogger("rlframe")


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    distribution: str
    version: str
    load: Callable[[], type[Component]]


def canonical(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def kinds() -> list[str]:
    """Every kind of which there is a plugin. A package adds one with the entry-point group ``rlframe.KINDs``."""
    return list({plural(kind): kind for kind in [*FIRST_KINDS, *sorted(e.kind for e in entries())]}.values())


@cache
def plural(kind: str) -> str:
    """Kinds are compared in this form, since a group's name does not always tell the singular: caches, biases."""
    return re.sub(r"(?<![aeiou])y$", "ie", kind) + ("es" if kind.endswith(("s", "x", "ch", "sh")) else "s")


def _singular(word: str) -> str:
    return re.sub(r"(ss|us|x|ch|sh)es$|s$", r"\1", re.sub(r"ies$", "ys", word))


def kind_named(word: str) -> str:
    """The kind that ``word`` names, in the singular or the plural."""
    for kind in kinds():
        if plural(kind) in (canonical(word), plural(canonical(word))):
            return kind
    other = kind_of(word)
    raise InputError(f"the kind comes first: {other} {word}" if other else unknown("kind of plugin", word, kinds()))


def kind_of(name: str) -> str | None:
    """The kind of a plugin with this name, if there is one."""
    return next((kind for kind in kinds() for entry in entries(kind) if entry.name == canonical(name)), None)


@cache
def entry_points() -> metadata.EntryPoints:
    # Python 3.11 returns another class, with the same `select`.
    return cast(metadata.EntryPoints, cast(object, metadata.entry_points()))


@cache
def _distribution(distribution: metadata.Distribution) -> tuple[str, str]:
    fields = distribution.metadata
    return fields["Name"], fields["Version"]


class _Installed:
    @hookimpl
    def rlframe_components(self) -> Iterator[Entry]:
        for group in sorted(entry_points().groups - {"rlframe.presets"}):
            for point in entry_points().select(group=group) if group.startswith("rlframe.") else ():
                assert point.dist is not None
                kind = _singular(group.removeprefix("rlframe."))
                yield Entry(kind, canonical(point.name), *_distribution(point.dist), point.load)


class _Registered(dict[tuple[str, str], Entry]):
    @hookimpl
    def rlframe_components(self) -> list[Entry]:
        return list(self.values())


_registered = _Registered()
_added: dict[str, ModuleType] = {}
_sources: dict[str, str] = {}
_loaded: dict[type, Entry] = {}


@cache
def _installed_hooks(*, built_in: bool) -> tuple[object, ...]:
    """Import our own, or the others', part of the entry-point group ``rlframe``: modules with hooks or envs."""
    plugins = []
    for point in entry_points().select(group="rlframe"):
        if is_built_in(point.module) == built_in:
            try:
                plugins.append(checked_hooks(point.load()))
            except (Exception, SystemExit) as error:
                log.warning("the hook plugin %s (%s) is broken and was skipped: %r", point.name, point.value, error)
    _discover.cache_clear()  # A module may have asked for components while it was only half imported.
    return tuple(plugins)


def checked_hooks(plugin: object) -> object:
    """``plugin``, once its hooks are known to fit and its offer of components to be usable."""
    for offered in hook_manager(plugin).hook.rlframe_components():
        for entry in offered:
            if not isinstance(entry, Entry):
                raise InputError(f"rlframe_components offers {entry!r:.80}, which should be an rlframe.Entry")
    return plugin


def _each_once(*plugins: object) -> list[object]:
    return list({id(plugin): plugin for plugin in plugins}.values())


def hooks(*extra: object) -> pluggy.HookRelay:
    """The hooks of every installed or added plugin, and of ``extra``."""
    installed = *_installed_hooks(built_in=True), *_installed_hooks(built_in=False)
    lasting = _each_once(*installed, *_added.values())
    manager = hook_manager(*_each_once(*lasting, *extra))
    for offering in manager.hook.rlframe_components.get_hookimpls():
        if not any(offering.plugin is plugin for plugin in lasting):
            raise InputError("rlframe_components comes too late in a run's own hooks; use rlframe.register")
    return manager.hook


@cache
def _discover() -> tuple[Entry, ...]:
    # Our own hook modules offer no component, and importing them would make listing wait for Gymnasium.
    plugins = _each_once(_Installed(), _registered, *_installed_hooks(built_in=False), *_added.values())
    offers = hook_manager(*plugins).hook.rlframe_components()
    return tuple(replace(entry, name=canonical(entry.name)) for offered in reversed(offers) for entry in offered)


def entries(kind: str | None = None, distribution: str | None = None) -> list[Entry]:
    found = [entry for entry in _discover() if kind is None or plural(kind) == plural(entry.kind)]
    return [e for e in found if distribution is None or canonical(e.distribution) == canonical(distribution)]


def find(kind: str, name: str) -> Entry:
    """The entry called ``name``, or ``distribution:name`` where two distributions share the name."""
    distribution, _, short = canonical(name).rpartition(":")
    known = entries(kind)
    found = [e for e in known if e.name == short and distribution in ("", canonical(e.distribution))]
    if not found:
        raise InputError(unknown(kind, name, (entry.name for entry in known)))
    if len(found) > 1:
        choices = " or ".join(f"{entry.distribution}:{entry.name}" for entry in found)
        raise InputError(f"{len(found)} distributions offer the {kind} {short!r}; write {choices}")
    return found[0]


def load(kind: str, name: str) -> type[Component]:
    entry = find(kind, name)
    try:
        component = entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(f"the {kind} {entry.name!r} of {entry.distribution} cannot be imported: {error!r}") from error
    if not isinstance(component, type) or plural(str(getattr(component, "kind", ""))) != plural(kind):
        raise InputError(f"{entry.distribution} offers {component!r} as the {kind} {entry.name!r}, but it is none")
    if missing := sorted(component.__abstractmethods__):
        raise InputError(f"{component.__name__} does not define {', '.join(missing)}")
    _loaded[component] = replace(entry, kind=component.kind)
    return component


def loadable(distribution: str | None = None) -> dict[tuple[str, str], type[Component]]:
    """Every plugin by its kind and name, all imported. One that cannot be is left out, with a warning."""
    found = {}
    for entry in entries(distribution=distribution):
        try:
            found[entry.kind, shortest_name(entry)] = load(entry.kind, shortest_name(entry))
        except InputError as error:
            log.warning("%s; it is left out", error)
    return found


def entry_of(component: type[Component]) -> Entry:
    """The entry under which a class is known, for classes that were imported directly too."""
    if component not in _loaded:
        for point in entry_points().select(group=f"rlframe.{plural(component.kind)}"):
            if getattr(sys.modules.get(point.module), point.attr or "", None) is component and point.dist:
                load(component.kind, f"{point.dist.name}:{point.name}")
    if component not in _loaded:
        raise InputError(f"{component.__name__} has no name yet; call rlframe.register({component.__name__}) first")
    return _loaded[component]


def name_of(component: type[Component]) -> str:
    """The shortest name that finds ``component`` again."""
    return shortest_name(entry_of(component))


def shortest_name(entry: Entry) -> str:
    shared = sum(other.name == entry.name for other in entries(entry.kind)) > 1
    return f"{entry.distribution}:{entry.name}" if shared else entry.name


@overload
def register(component: str, /) -> Callable[[C], C]: ...
@overload
def register(component: C, /, name: str | None = None) -> C: ...
def register(component: C | str, /, name: str | None = None) -> C | Callable[[C], C]:
    """Make a class usable by name, without packaging: ``@register``, or ``@register("name")``.

    The default name is the class's, in snake case. Registering a name again replaces it, so a
    notebook cell can be run twice.
    """
    if isinstance(component, str):
        return lambda decorated: register(decorated, component)
    if not isinstance(component, type) or not hasattr(component, "from_config") or not hasattr(component, "kind"):
        raise InputError(f"cannot register {component!r}: subclass Estimator, Solver, or a spec such as AgentSpec")
    name = canonical(name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", component.__name__))
    entry = Entry(component.kind, name, LOCAL, "", lambda: component)
    _loaded[component] = entry
    offer(entry)
    return component


def offer(entry: Entry) -> None:
    """Make a component known that is loaded only when it is named."""
    _registered[entry.kind, entry.name] = entry
    _discover.cache_clear()


def add_plugin(source: str) -> None:
    """Import a Python file or module, so that its components, envs and hooks take effect."""
    path = user_path(source)
    if path.suffix == ".py" and not path.is_file():
        raise InputError(f"--plugin: there is no file {source}")
    try:
        module = _import_file(path) if path.suffix == ".py" else importlib.import_module(source)
        checked_hooks(module)
    except InputError as error:
        raise InputError(f"--plugin: {source}: {error}{place(error)}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"--plugin: {source} cannot be imported: {error!r}{place(error)}") from error
    _added[module.__name__] = module
    _sources[module.__name__] = str(path.absolute()) if path.suffix == ".py" else source
    _discover.cache_clear()


def added_sources() -> list[str]:
    """What ``add_plugin`` was given, for another process to be given too."""
    return list(_sources.values())


def _import_file(path: Path) -> ModuleType:
    folder = path.resolve().parent
    _refuse_hidden_neighbours(path, folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that a neighbour called random.py takes no library's place.
    taken = path.stem in sys.modules and path.stem not in _added
    if taken and _home_of(path.stem) == folder:
        return sys.modules[path.stem]  # Another plugin file has imported it.
    # The file keeps its own name where that is free, so that `env=my_file:Id` finds it.
    name = f"rlframe_local_{path.stem}" if taken else path.stem
    while (other := Path(_sources.get(name, path))).is_file() and not other.samefile(path):
        name += "_"  # Two packages' files may both be called plugin.py.
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def _refuse_hidden_neighbours(path: Path, folder: Path) -> None:
    """A process has one module of each name, so two plugin files cannot each have a helper.py of their own."""
    others = {Path(source).resolve().parent for source in _sources.values() if source.endswith(".py")} - {folder}
    for node in ast.walk(ast.parse(path.read_bytes(), str(path))) if others else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            for name in filter(None, (module.partition(".")[0] for module in modules)):
                if PathFinder.find_spec(name, [str(folder)]) and (home := _home_of(name)) in others:
                    raise InputError(f"its neighbour {name} has the name of a module in {home}; rename one of them")


def _home_of(name: str) -> Path | None:
    """The folder from which ``import name`` takes its module."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or not spec.has_location:
        return None
    return Path(str(spec.origin)).resolve().parents[1 if spec.submodule_search_locations else 0]
