"""What a worker needs of its caller's code, and cannot get by importing what is installed."""

import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlframe.errors import InputError
from rlframe.run.config import EnvConfig
from rlframe.run.lookup import env_spec, wrapper_module
from rlframe.run.processes.module_data import ModuleData, in_a_run, own_data, script_rewound, set_own_data
from rlframe.wiring import registry
from rlframe.wiring.component import components

_INTERPRETER = uuid.uuid4().hex
_last_data: list[object] = []


@dataclass(frozen=True)
class Code:
    """``--plugin`` files, what the caller registered or set in its modules, and any one object, its cargo."""

    plugins: list[tuple[str, bytes | None]]
    """Each source, and its content if it is a file."""
    objects: bytes
    """The cargo, and all that the configs name."""
    other_envs: list[bytes]
    other_components: list[tuple[str, str, bytes]]
    """These two hold what no config names but an env may ask for, as far as it can be pickled."""
    data: dict[str, ModuleData]
    caller: tuple[str, int]
    in_a_run: bool
    """A worker that a run uses again keeps what its envs have set up. One of a sweep starts each run afresh."""

    @classmethod
    @script_rewound()
    def of(cls, cargo: object, env: EnvConfig | None, spec: object = None) -> Self:
        """For a worker that makes the envs of ``env``, and builds the components within ``spec``."""
        sources = registry.added_sources()
        local = dict(_registered_in_code(sources))
        named = [(type(one), local[type(one)].name) for one in components(spec) if type(one) in local]
        try:
            registration = _portable(env_spec(env.id)) if env and env.id else None
            objects = cloudpickle.dumps((named, registration, dict(_wrappers_in_main(env)), cargo))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"an env or a plugin that is defined in code cannot be sent to a worker: {error}; "
                "move it into a file of its own, and import it from there"
            ) from error
        other_envs, other_components = [], []
        for one in list(gymnasium.registry.values()):
            with suppress(Exception):
                other_envs.append(cloudpickle.dumps(_portable(one)))
        for component, entry in local.items():
            with suppress(Exception):
                other_components.append((entry.kind, entry.name, cloudpickle.dumps(component)))
        plugins = [(one, Path(one).read_bytes() if one.endswith(".py") else None) for one in sources]
        return cls(plugins, objects, other_envs, other_components, own_data(), (_INTERPRETER, os.getpid()), in_a_run())

    def install(self, folder: Path | None = None) -> Any:
        """In the worker; returns the cargo. With a ``folder``, plugin files are written there first."""
        warnings.filterwarnings("ignore", ".*Overriding environment")  # By a module whose ids came from the caller.
        for index, (source, content) in enumerate(self.plugins):
            if folder and content is not None:
                written = folder / str(index) / Path(source).name
                written.parent.mkdir()
                written.write_bytes(content)
                source = str(written)
            if source not in registry.added_sources():
                registry.add_plugin(source)
        is_caller = self.caller == (_INTERPRETER, os.getpid())  # A launcher may run its tasks in that process.
        if not is_caller and not (self.in_a_run and _last_data == [self.data]):
            set_own_data(self.data)
            _last_data[:] = [self.data]
        registry.hooks()  # Installed plugins register their envs first, so that the caller's replace them.
        try:
            named, registration, wrappers, cargo = pickle.loads(self.objects)
        except ImportError as error:
            raise InputError(f"a worker cannot import {error.name}; install it, or pass its file as --plugin") from None
        vars(sys.modules["__main__"]).update(wrappers)
        for kind, name, pickled in self.other_components:
            registry.offer(registry.Entry(kind, name, registry.LOCAL, "", partial(pickle.loads, pickled)))
        for component, name in named:
            registry.register(component, name)
        for pickled in self.other_envs:
            with suppress(Exception):
                other = pickle.loads(pickled)
                gymnasium.registry[other.id] = other
        if registration:
            gymnasium.registry[registration.id] = registration
        return cargo


def _registered_in_code(sources: list[str]) -> Iterator[tuple[type, registry.Entry]]:
    """Not those of a plugin file, which registers its own classes again, perhaps under another module name."""
    for entry in registry.entries(distribution=registry.LOCAL):
        with suppress(ImportError):  # This process is a worker itself, and lacks what the component needs.
            if getattr(sys.modules.get((component := entry.load()).__module__), "__file__", None) not in sources:
                yield component, entry


def _portable(registration: EnvSpec) -> EnvSpec:
    registration = copy(registration)
    registration.entry_point = portable_entry_point(registration.entry_point)
    registration.vector_entry_point = portable_entry_point(registration.vector_entry_point)
    return registration


def portable_entry_point(point: Any) -> Any:
    """What the caller's script defines travels whole. What can be imported travels as its name, until it is made."""
    if isinstance(point, str):
        module, _, name = point.partition(":")
        return getattr(sys.modules[module], name) if module == "__main__" else point
    module, name = getattr(point, "__module__", "__main__"), getattr(point, "__qualname__", "")
    importable = module != "__main__" and name and getattr(sys.modules.get(module), name, None) is point
    return f"{module}:{name}" if importable else point


def _wrappers_in_main(env: EnvConfig | None) -> Iterator[tuple[str, Any]]:
    for wrapper in env.wrappers if env else ():
        if wrapper_module(wrapper["name"]) == "__main__":
            name = wrapper["name"][len("__main__:") :]
            yield name, getattr(sys.modules["__main__"], name)
