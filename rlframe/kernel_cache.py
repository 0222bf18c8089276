"""Keeps compiled kernels on disk, in Numba's folders but under a stricter rule than Numba's.

A compiled kernel contains its callees and the constants that it reads, yet Numba looks only at the kernel's own
file. Here an entry is used only if all of those are unchanged and its bytes are whole. In every other case, and
where there is nowhere to write, the kernel is compiled again.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize

from rlframe.checked_files import read_checked, write_checked

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}
"""Their functions are known by name, and by the versions below."""
_VERSIONS = sys.version, numba.__version__, np.__version__


def keep_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    """In place of ``cache=True``."""
    try:
        numba_cache = caching.FunctionCache(function)
    except RuntimeError:  # No folder can be written to, or the function has no file.
        return
    numba_cache._cache_file = _Entries(function, Path(numba_cache.cache_path), numba_cache._impl.filename_base)
    dispatcher._cache = numba_cache


class _Entries:
    """One file for each signature and processor: a checksum over the kernel's contents and the code, then the code."""

    def __init__(self, function: Callable[..., Any], folder: Path, name: str) -> None:
        self.function, self.folder, self.name = function, folder, name

    def load(self, key: Any) -> Any:
        with suppress(_Opaque, ImportError, AttributeError):  # The last two: the class of an argument has moved since.
            if payload := read_checked(self._path(key), self._contents()):
                stored_key, code = pickle.loads(payload)
                return code if stored_key == key else None
        return None

    def save(self, key: Any, code: Any) -> None:
        with suppress(_Opaque):
            write_checked(self._path(key), self._contents(), serialize.dumps((key, code)))

    def _path(self, key: Any) -> Path:
        signature, processor = key[:2]
        return self.folder / f"{self.name}.{hashlib.sha256(repr((signature, processor)).encode()).hexdigest()[:16]}.nbc"

    def _contents(self) -> str:
        return repr((_VERSIONS, _function(self.function, [])))


class _Opaque(Exception):
    """A kernel uses an object whose effect on the compiled code cannot be read from it, such as an overload."""


def _function(function: Any, seen: list[Any]) -> Any:
    """The function's code, and the value of everything that it names."""
    if function in seen:
        return seen.index(function)
    seen.append(function)
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    scope = function.__globals__ | dict(zip(function.__code__.co_freevars, cells, strict=True))
    used = [_dotted(scope[first], rest) for first, *rest in _names(function.__code__) if first in scope]
    return _value((function.__code__, function.__defaults__, *used), seen)


@cache
def _names(code: CodeType) -> list[list[str]]:
    """The globals and closure variables that it loads, each with the attributes that follow: ["np", "linalg"]."""
    names: list[list[str]] = []
    continues = False
    for instruction in _instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            names.append([instruction.argval])
            continues = True
        elif continues and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            continues = False
    return names


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _dotted(value: Any, attributes: list[str]) -> Any:
    for attribute in attributes:
        if not isinstance(value, ModuleType):
            break
        if _is_library(value.__name__):
            return value.__name__  # The attribute's name is in the code.
        value = getattr(value, attribute, None)
    return value


def _is_library(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _value(value: Any, seen: list[Any]) -> Any:
    """Plain data whose ``repr`` is the same in every process, and changes if the value does."""
    if isinstance(value, Enum):
        return repr(value), _value(value.value, seen)
    if isinstance(value, int | float | complex | str | bytes | range | slice | np.dtype | None) or value is ...:
        return value.hex() if isinstance(value, float) else repr(value)
    if isinstance(value, np.ndarray | np.generic):
        return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return getattr(value, "_fields", None), [_value(item, seen) for item in value]
    if isinstance(value, frozenset):
        return sorted(repr(_value(item, seen)) for item in value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _value(value.co_consts, seen)
    if isinstance(value, type) and issubclass(value, Enum):
        return _value(tuple(value), seen)
    if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
        return value.__name__, value._fields, _value(value.__new__.__defaults__, seen)
    if hasattr(value, "py_func"):  # A kernel, or one of Numba's own compiled functions.
        return _function(value.py_func, seen), _value(tuple(sorted(getattr(value, "targetoptions", {}).items())), seen)
    if isinstance(value, np.ufunc | numba.types.Type):
        return repr(value)
    if _is_library(getattr(value, "__module__", None)) and hasattr(value, "__qualname__"):
        return value.__module__, value.__qualname__
    raise _Opaque
