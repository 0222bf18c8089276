"""The plain data in the user's own modules, so that ``my_env.GRAVITY = 2`` in a script holds in its workers too.

That is numbers, text, paths, arrays and containers of them, in a module, in its classes, or in an object of
settings that it holds. Installed libraries and rlframe itself do not count.
"""

import argparse
import importlib.util
import io
import pickle
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

ModuleData = dict[tuple[str, ...], bytes]
"""Pickled values, by the attributes that lead to each from its module."""

_NOT_OWN = sys.stdlib_module_names | {"__main__", "rlframe", "rlframe_plugins"}
_PLAIN = (np.ndarray, complex, range, OrderedDict)
_PLAIN_MAKERS = ("builtins", "collections", "numpy", "pathlib")

_waiting: dict[str, ModuleData] = {}
"""In a worker, the data of the modules that it has not imported yet."""


def own_data() -> dict[str, ModuleData]:
    """By the name of each loaded module that has any."""
    own = {name: module for name, module in sys.modules.copy().items() if _is_own(name, module)}
    found = {name: dict(_data_in(module, (), own, {id(module)})) for name, module in own.items()}
    return _waiting | {name: data for name, data in found.items() if data}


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
    file = None if name.partition(".")[0] in _NOT_OWN else getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not ("site-packages" in file or "dist-packages" in file)


def _data_in(owner: Any, path: tuple[str, ...], own: dict[str, Any], seen: set[int]) -> Iterator[tuple[Any, bytes]]:
    for name, value in list(vars(owner).items()):
        if not isinstance(name, str) or name.startswith("__") or isinstance(value, ModuleType | FunctionType):
            continue
        kind = value if isinstance(value, type) else type(value)
        if kind.__module__ in own or type(value) in (SimpleNamespace, argparse.Namespace):
            if id(value) not in seen and hasattr(value, "__dict__"):
                seen.add(id(value))
                yield from _data_in(value, (*path, name), own, seen)
        elif not callable(value) and (pickled := _pickled(value)):
            yield (*path, name), pickled


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """It is asked only about what is not a built-in number, text or container."""
        is_maker = isinstance(value, type | FunctionType | BuiltinFunctionType)
        if is_maker and str(value.__module__).partition(".")[0] in _PLAIN_MAKERS:
            return NotImplemented
        if type(value) in _PLAIN or isinstance(value, np.generic | np.dtype | PurePath):
            return NotImplemented
        raise pickle.PicklingError


def _pickled(value: object) -> bytes | None:
    with suppress(pickle.PicklingError, RecursionError):
        _PlainPickler(buffer := io.BytesIO(), 4).dump(value)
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
