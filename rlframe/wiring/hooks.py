"""The pluggy hooks: one that finds components, and five that follow a run. None is called per step."""

import inspect
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from rlframe.errors import InputError, unknown

hookimpl = pluggy.HookimplMarker("rlframe")
hookspec = pluggy.HookspecMarker("rlframe")


class Hooks:
    """``training`` is an ``rlframe.Training``, and ``evaluation`` an ``rlframe.Evaluation``."""

    @hookspec
    def rlframe_components(self) -> Iterable[Any] | None:
        """Offer components as ``rlframe.Entry``, without importing them."""

    @hookspec
    def rlframe_run_start(self, training: Any) -> None:
        """A run starts, or resumes at ``training.step``."""

    @hookspec
    def rlframe_metrics(self, training: Any, metrics: Mapping[str, float]) -> None:
        """A row was added to ``metrics.csv``."""

    @hookspec
    def rlframe_evaluation(self, training: Any, evaluation: Any) -> None:
        """The policy was evaluated. ``training.finish()`` ends the run here."""

    @hookspec
    def rlframe_checkpoint(self, training: Any, path: Path) -> None:
        """A checkpoint is whole on disk."""

    @hookspec
    def rlframe_run_end(self, training: Any) -> None:
        """The run is over, whether it finished, failed or was interrupted."""


def hook_manager(*plugins: object) -> pluggy.PluginManager:
    """A manager of these modules and objects. A hook that would never be called is refused."""
    manager = pluggy.PluginManager("rlframe")
    manager.add_hookspecs(Hooks)
    for index, plugin in enumerate(plugins):
        if isinstance(plugin, type):
            raise InputError(f"hooks belong to an object, not to its class; write {plugin.__name__}()")
        try:
            manager.register(plugin, name=str(index))
        except pluggy.PluginValidationError as error:
            raise InputError(f"a hook of {_name(plugin)} does not fit: {' '.join(str(error).split())}") from None
        _refuse_dead_hooks(manager, plugin)
    return manager


def _refuse_dead_hooks(manager: pluggy.PluginManager, plugin: object) -> None:
    known = [name for name in vars(Hooks) if name.startswith("rlframe_")]
    hooks = manager.get_hookcallers(plugin) or []
    for hook in hooks:
        for own in (one for one in hook.get_hookimpls() if one.plugin is plugin):
            if hook.name not in known and not own.optionalhook:
                raise InputError(f"{_name(plugin)} has the {unknown('hook', hook.name, known)}")
            if inspect.iscoroutinefunction(own.function):
                raise InputError(f"{_name(plugin)}.{hook.name} is async, but hooks are plain functions")
    for name in dir(plugin):
        is_meant = name in known or (name.startswith("rlframe_") and get_close_matches(name, known, cutoff=0.85))
        if is_meant and manager.parse_hookimpl_opts(plugin, name) is None:
            raise InputError(f"{_name(plugin)}.{name} would never be called; put @rlframe.hookimpl on it")
    if not hooks and not isinstance(plugin, ModuleType):  # A module may only register envs or components.
        wanted = "an object with methods such as rlframe_metrics, each under @rlframe.hookimpl"
        raise InputError(f"{_name(plugin)} has no hooks; give {wanted}")


def _name(plugin: object) -> str:
    return str(getattr(plugin, "__name__", type(plugin).__name__))


def runs_user_code(hook: pluggy.HookCaller) -> bool:
    """Whether calling ``hook`` reaches a plugin that is not built in."""
    plugins = (one.plugin for one in hook.get_hookimpls())
    modules = (plugin.__name__ if isinstance(plugin, ModuleType) else type(plugin).__module__ for plugin in plugins)
    return not all(map(is_built_in, modules))


def is_built_in(module: str) -> bool:
    return module.partition(".")[0] in ("rlframe", "rlframe_plugins")
