"""The plain data in the user's own modules, so that ``my_env.GRAVITY = 2`` in a script holds in its workers too.

That is numbers, text, paths, arrays and containers of them, in a module, in its classes, or in an object of
settings that it holds. Installed libraries and rlframe itself do not count. Nor does what changes during a run:
a flag that an env sets to say "initialised" would travel without what it guards.
"""

import argparse
import importlib.util
import io
import pickle
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

ModuleData = dict[tuple[str, ...], bytes]
"""Pickled values, by the attributes that lead to each from its module."""

_NOT_OWN = sys.stdlib_module_names | {"rlframe", "rlframe_plugins"}
_PLAIN = (np.ndarray, complex, range, OrderedDict)
_PLAIN_MAKERS = ("builtins", "collections", "numpy", "pathlib")

_Marks = dict[tuple[str, ...], Any]
"""By module and attributes: a small plain value's pickle, or any other value's id and the value itself."""

_waiting: dict[str, ModuleData] = {}
"""In a worker, the data of the modules that it has not imported yet."""
_runs: list[_Marks] = []
"""What the script had set when the runs under way began."""
_changed: dict[tuple[str, ...], tuple[Any, Any]] = {}
"""Where the last run changed a value: what the script had set, and what the run left."""


def own_data() -> dict[str, ModuleData]:
    """By the name of each loaded module that has any."""
    found: dict[str, ModuleData] = {}
    for key, mark in _as_set().items():
        if key[0] != "__main__" and (pickled := _pickled(mark[1]) if isinstance(mark, tuple) else mark):
            found.setdefault(key[0], {})[key[1:]] = pickled
    return _waiting | found


@contextmanager
def envs_at_work() -> Iterator[None]:
    """What changes within the block is not the script's doing, so workers get the value from before."""
    _runs.append(before := _as_set())
    try:
        yield
    finally:
        _runs.pop()
        now = _marks()
        _changed.clear()
        _changed.update(
            {key: (before.get(key), now.get(key)) for key in before | now if before.get(key) != now.get(key)}
        )


@contextmanager
def script_rewound() -> Iterator[None]:
    """The script's own functions and classes are pickled with their data, so that is put back for the while."""
    now = _marks()
    with ExitStack() as undo:
        for key, mark in _as_set().items():
            if key[0] == "__main__" and isinstance(mark, bytes) and mark != now.get(key):
                with suppress(AttributeError):
                    owner = reduce(getattr, key[1:-1], sys.modules["__main__"])
                    old = getattr(owner, key[-1])
                    setattr(owner, key[-1], pickle.loads(mark))
                    undo.callback(setattr, owner, key[-1], old)
        yield


def _as_set() -> _Marks:
    if _runs:
        return _runs[0]
    now = _marks()
    return now | {key: before for key, (before, left) in _changed.items() if now.get(key) == left}


def _marks() -> _Marks:
    own = {name: module for name, module in sys.modules.copy().items() if _is_own(name, module)}
    found = (item for name, module in own.items() for item in _data_in(module, (name,), own, {id(module)}))
    return {key: _pickled(value, _Small) or (id(value), value) for key, value in found}


def in_a_run() -> bool:
    return bool(_runs)


def set_own_data(data: dict[str, ModuleData]) -> None:
    """In a worker. A module that is not loaded gets its data if it ever is, since importing it may take long."""
    _waiting.clear()
    for name, values in data.items():
        if name in sys.modules:
            _set(sys.modules[name], values)
        else:
            _waiting[name] = values
    sys.meta_path[:] = [_Finder, *(finder for finder in sys.meta_path if finder is not _Finder)]


def _is_own(name: str, module: object) -> bool:
    if name == "__main__":
        return True
    file = None if name.partition(".")[0] in _NOT_OWN else getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not ("site-packages" in file or "dist-packages" in file)


def _data_in(owner: Any, path: tuple[str, ...], own: dict[str, Any], seen: set[int]) -> Iterator[tuple[Any, Any]]:
    for name, value in list(vars(owner).items()):
        if not isinstance(name, str) or name.startswith("__") or isinstance(value, ModuleType | FunctionType):
            continue
        kind = value if isinstance(value, type) else type(value)
        if kind.__module__ in own or type(value) in (SimpleNamespace, argparse.Namespace):
            if id(value) not in seen and len(path) < 20 and hasattr(value, "__dict__"):
                seen.add(id(value))
                yield from _data_in(value, (*path, name), own, seen)
        elif not callable(value):
            yield (*path, name), value


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """It is asked only about what is not a built-in number, text or container."""
        is_maker = isinstance(value, type | FunctionType | BuiltinFunctionType)
        if is_maker and str(value.__module__).partition(".")[0] in _PLAIN_MAKERS:
            return NotImplemented
        if type(value) in _PLAIN or isinstance(value, np.generic | np.dtype | PurePath):
            return NotImplemented
        raise pickle.PicklingError


class _Small(io.BytesIO):
    """Spares a run the copy of a large data set."""

    def write(self, content: Any) -> int:
        if self.tell() + memoryview(content).nbytes > 2**20:
            raise pickle.PicklingError
        return super().write(content)


def _pickled(value: object, file: type[io.BytesIO] = io.BytesIO) -> bytes | None:
    with suppress(pickle.PicklingError, RuntimeError):
        _PlainPickler(buffer := file(), 5).dump(value)
        return buffer.getvalue()
    return None


def _set(module: ModuleType, data: ModuleData) -> None:
    """First in place, since a default argument may hold the same container; then by name, where that is not enough."""
    for in_place in True, False:
        for (*owners, name), pickled in data.items():
            try:
                owner = reduce(getattr, owners, module)
            except AttributeError:  # The caller made that object, and it is not plain.
                continue
            if not hasattr(owner, "__dict__") or _pickled(old := vars(owner).get(name, ...)) == pickled:
                continue
            new = pickle.loads(pickled)
            if in_place:
                _refill(old, new)
            elif _pickled(old) == _pickled(new):
                continue
            elif isinstance(owner, type):
                type.__setattr__(owner, name, new)  # Past a metaclass that would object.
            else:
                vars(owner)[name] = new


def _refill(old: Any, new: Any) -> None:
    if type(old) is not type(new):
        return
    if isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif isinstance(old, list):
        old[:] = new
    elif isinstance(old, np.ndarray) and old.flags.writeable and (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new


class _Finder:
    """Lets the other finders find a waiting module, and sets its data once it has run."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (data := _waiting.pop(name, None)) is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            _waiting[name] = data
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _set(module, _waiting.pop(self.name, {}))
