"""Finds the envs and wrappers that a config names."""

import importlib
import re
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlframe.errors import InputError, missing_extra, unknown
from rlframe.wiring import registry


def env_spec(env_id: str) -> EnvSpec:
    """The registration of an id. An id without a version means the newest."""
    registry.hooks()  # Installed plugins register their envs as they are imported.
    module, _, name = env_id.rpartition(":")
    if module:
        _import(module)
    elif name.startswith("ALE/") or "NoFrameskip" in name:
        try:
            importlib.import_module("ale_py")
        except ImportError:
            raise InputError(missing_extra("atari")) from None
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    family = re.sub(r"-v\d+$", "", name)
    versions = [spec for key, spec in gymnasium.registry.items() if re.sub(r"-v\d+$", "", key) == family]
    if not versions:
        advice = f"if a package registers this id, write env=MODULE:{name[:80]}; for a file, add --plugin FILE"
        reason = f"importing {module} did not register it" if module else advice
        raise InputError(f"{unknown('env', name, gymnasium.registry)} ({reason})")
    newest = max(versions, key=lambda spec: spec.version or 0)
    if family != name:
        raise InputError(f"unknown env {name!r}; did you mean {newest.id!r}?")
    return newest


def wrapper_module(name: str) -> str:
    """The module in ``module:Class`` or ``module.Class``; empty for a name alone."""
    return name.rpartition(":" if ":" in name else ".")[0]


def wrapper_class(name: Any, *, vector: bool = False) -> type:
    """Only a Gymnasium wrapper class is ever returned, so a config cannot have a function called."""
    if not isinstance(name, str):
        raise InputError("should be a wrapper's name, alone or as {name: ..., options}")
    base = gymnasium.vector.VectorWrapper if vector else gymnasium.Wrapper
    module = _import(wrapper_module(name) or ("gymnasium.wrappers.vector" if vector else "gymnasium.wrappers"))
    short = re.split("[:.]", name)[-1]
    found = getattr(module, short, None)
    if found is None:
        raise InputError(unknown("wrapper", short, [known for known in dir(module) if known[0].isupper()]))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} is not a subclass of gymnasium's {base.__name__}")
    return found


def _import(module: str) -> ModuleType:
    if module.endswith(".__main__"):
        raise InputError(f"{module} is a program, not a module to import")
    try:
        return importlib.import_module(module)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot import {module} ({error!r}); install it, or pass its file as --plugin") from error
