"""The Python state that an object holds, to tell whether some code has changed it."""

import random
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import chain, compress, count
from operator import is_not, ne
from types import FunctionType, MappingProxyType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn, optim

from rlframe.interfaces.buffer import Buffer
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import Stateful
from rlframe.wiring.spec import Spec

MAX_OBJECTS = 20_000
"""The nearest so many are watched."""
MAX_ITEMS = 1024
"""Of a larger container only the length is watched, and of a larger array nothing."""

_BENEATH = {"rlframe", "torch", "numpy", "pydantic", *sys.stdlib_module_names} - {"__main__"}
_HAVE_STATE = (Stateful, Spec, nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler, SimpleNamespace)
_BOOKKEEPING = {name for name in vars(nn.Module()) if re.search("state_dict|kwargs|always|persistent", name)}
_CONTAINERS = (dict, list, tuple, set, deque)
_ATOMS = (type(None), bool, int, float, str, bytes, np.generic)


def is_users(module: str) -> bool:
    """Whether the module of this name belongs neither to rlframe's core nor to a library under it."""
    return module.partition(".")[0] not in _BENEATH


class Snapshot:
    """Attributes and items at any depth; for a third party's code, class attributes, closures and globals too.

    Another installed library's objects, which may have threads and caches of their own, are not looked into.
    Nor are tensors and the ``opaque`` types, but those are listed in ``found``.
    """

    def __init__(self, roots: Mapping[str, object], opaque: tuple[type, ...]) -> None:
        self._roots, self._opaque = roots, (Tensor, Context, Buffer, *opaque)
        self._plugins: set[str] = set()
        self._seen: list[Any] = []
        self._lengths: list[int] = []
        self._search()

    def take(self) -> None:
        """Start again from the state as it is now. Where only numbers and text have changed, nothing is searched."""
        before, self._seen = self._seen, self._read()
        resized = self._lengths != list(map(len, self._holders))
        if resized or not all(_is_atom(before[i]) and _is_atom(self._seen[i]) for i in _replaced(before, self._seen)):
            self._search()

    def changed(self) -> str | None:
        """The path of something that is not as it was."""
        if (lengths := list(map(len, self._holders))) != self._lengths:
            return next(compress(self._holder_paths, map(ne, lengths, self._lengths)))
        now = self._read()
        return next((self._paths[i] for i in _replaced(self._seen, now) if not _same(self._seen[i], now[i])), None)

    def _read(self) -> list[Any]:
        """Every value, through live views and in C's loops."""
        return list(chain.from_iterable(self._views))

    def _search(self) -> None:
        self.found: list[tuple[str, Any]] = []
        self._holders: list[Sized] = []
        self._holder_paths: list[str] = []
        self._views: list[Iterable[Any]] = []
        self._paths: list[str] = []
        queue = deque(self._roots.items())
        visited: dict[int, Any] = {}
        while queue and len(visited) < MAX_OBJECTS:
            path, value = queue.popleft()
            if isinstance(value, self._opaque):
                self.found.append((path, value))
            elif id(value) not in visited:
                visited[id(value)] = value
                queue += self._watch(path, value)
        self._seen, self._lengths = self._read(), list(map(len, self._holders))

    def _watch(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Note where the value keeps its state, and give what that holds."""
        if isinstance(value, _CONTAINERS):
            holders: list[tuple[str, Any]] = [(path, value)]
        else:
            code = value if isinstance(value, type | FunctionType) else type(value)
            package = str(code.__module__).partition(".")[0]
            if isinstance(value, _HAVE_STATE):
                self._plugins.add(package)
            third_party = is_users(package) and package != "rlframe_plugins"
            own = third_party and (package in self._plugins or not _is_installed(package))
            holders = _holders(path, value, own)
            if own and code is not value:
                yield from ((cls.__name__, cls) for cls in type(value).__mro__)
        for name, holder in holders:
            self._holders.append(holder)
            self._holder_paths.append(name)
            if 0 < len(holder) <= MAX_ITEMS:
                named = isinstance(holder, dict | MappingProxyType)
                self._views.append(holder.values() if named else holder)
                for key, item in list(holder.items() if named else enumerate(holder)):
                    self._paths.append(inner := name if isinstance(holder, _Live) else _join(name, key))
                    if not (_is_atom(item) or _is_machinery(value, key)):
                        yield inner, item


class _Live:
    """Holds one value, which is read anew each time."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read = read

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        try:
            return iter((self.read(),))
        except ValueError:  # A closure's cell may be empty.
            return iter((None,))


def _is_installed(package: str) -> bool:
    return "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))


def _holders(path: str, value: Any, own: bool) -> list[tuple[str, Any]]:
    """The mappings and other iterables in which a value keeps its state. ``own`` is for a third party's code."""
    if isinstance(value, np.ndarray):
        return [(path, _Live(value.tobytes))] if value.size <= MAX_ITEMS else []
    if isinstance(value, np.random.Generator):
        return [(path, _Live(lambda: str(value.bit_generator.state)))]
    if isinstance(value, np.random.RandomState):
        return [(path, _Live(lambda: str(value.get_state()[2:])))]  # type: ignore[index]
    if type(value) is random.Random:
        return [(path, _Live(lambda: hash(value.getstate())))]
    if isinstance(value, count):
        return [(path, _Live(value.__repr__))]
    if isinstance(value, partial):
        return [(path, (value.func, value.args, value.keywords))]
    if isinstance(value, MethodType):
        return [(path, (value.__self__, value.__func__))]
    if isinstance(value, FunctionType):
        return _variables(value, own)
    looked_into = own or isinstance(value, _HAVE_STATE)
    attributes = getattr(value, "__dict__", None) if looked_into else None
    return [(path, attributes)] if isinstance(attributes, Mapping) else []


def _variables(function: FunctionType, own: bool) -> list[tuple[str, Any]]:
    code, scope = function.__code__, function.__globals__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    variables = [(name, _Live(partial(getattr, cell, "cell_contents"))) for name, cell in cells]
    if own:
        variables += [(name, _Live(partial(scope.get, name))) for name in code.co_names if name in scope]
    return variables


def _is_machinery(owner: Any, name: Any) -> bool:
    """What Python keeps in each class and torch in each module, as far as it does not bear on a call."""
    if isinstance(owner, type):
        return name != "__call__" and bool(name.startswith("__"))
    return isinstance(owner, nn.Module) and name in _BOOKKEEPING


def _is_atom(value: Any) -> bool:
    return isinstance(value, _ATOMS)


def _replaced(before: list[Any], now: list[Any]) -> Iterator[int]:
    return compress(count(), map(is_not, before, now))


def _join(path: str, key: Any) -> str:
    if not isinstance(key, str):
        return f"{path}[{key}]" if isinstance(key, int) else path
    return path if key in ("_modules", "_parameters", "_buffers") else f"{path}.{key}"


def _same(before: Any, now: Any) -> bool:
    if isinstance(before, tuple) and isinstance(now, tuple):
        return len(before) == len(now) and all(map(_same, before, now))
    return before is now or (_is_atom(before) and type(now) is type(before) and bool(before == now))
