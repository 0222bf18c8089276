"""The Python state that an object holds, to tell whether some code has changed it."""

import itertools
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import is_not
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn, optim

from rlframe.interfaces.context import Context
from rlframe.interfaces.state import Stateful
from rlframe.wiring.spec import Spec

MAX_OBJECTS = 20_000
"""The nearest so many are watched."""
MAX_ITEMS = 1024
"""Of a larger container only the length is watched, and of a larger array nothing."""

_BENEATH = {"rlframe", "torch", "numpy", "pydantic", *sys.stdlib_module_names} - {"__main__"}
_HAVE_STATE = (Stateful, Spec, nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler, SimpleNamespace)
_ATOMS = (type(None), bool, int, float, str, bytes, np.generic)


def is_users(module: str) -> bool:
    """Whether the module of this name belongs neither to rlframe's core nor to a library under it."""
    return module.partition(".")[0] not in _BENEATH


class Snapshot:
    """Attributes and items at any depth; for a plugin's code, class attributes, closures and globals too.

    Another installed library's objects, which may have threads and caches of their own, are not looked into.
    Nor are tensors and the ``opaque`` types, but those are listed in ``found``.
    """

    def __init__(self, roots: Mapping[str, object], opaque: tuple[type, ...]) -> None:
        self._roots, self._opaque = roots, (Tensor, Context, *opaque)
        self._plugins: set[str] = set()
        self._search()

    def take(self) -> None:
        """Start again from the state as it is now."""
        before, self._seen = self._seen, self._read()
        if len(before) != len(self._seen) or not all(
            isinstance(before[index], _ATOMS) and isinstance(self._seen[index], _ATOMS)
            for index in itertools.compress(itertools.count(), map(is_not, before, self._seen))
        ):
            self._search()

    def changed(self) -> str | None:
        """The path of something that is not as it was."""
        now = self._read()
        differing = itertools.compress(itertools.count(), map(is_not, self._seen, now))
        index = next((index for index in differing if not _same(self._seen[index], now[index])), None)
        if index is None:
            return None
        for path, holder in self._holders:
            names = [key for key, _ in _items(holder)]
            if index <= len(names):
                return path if index == len(names) else _join(path, names[index])
            index -= len(names) + 1
        return "its state"

    def _read(self) -> list[Any]:
        """Every value, through live views and in C's loops."""
        return list(itertools.chain.from_iterable(self._views))

    def _search(self) -> None:
        self.found: list[tuple[str, Any]] = []
        self._holders: list[tuple[str, Any]] = []
        self._views: list[Iterable[Any]] = []
        queue, visited = deque(self._roots.items()), {}
        while queue and len(visited) < MAX_OBJECTS:
            path, value = queue.popleft()
            if isinstance(value, self._opaque):
                self.found.append((path, value))
                continue
            if id(value) in visited:
                continue
            visited[id(value)] = value
            code = value if isinstance(value, type | FunctionType) else type(value)
            module = str(code.__module__)
            if isinstance(value, _HAVE_STATE):
                self._plugins.add(module.partition(".")[0])
            own = is_users(module) and (module.partition(".")[0] in self._plugins or not _is_installed(module))
            for name, holder in _holders(path, value, own):
                view = holder.values() if isinstance(holder, Mapping) else holder
                self._holders.append((name, holder))
                self._views += view, (holder,)  # The second marks the end, so that a change of length shows here.
                for key, item in _items(holder):
                    if not (isinstance(item, _ATOMS) or (isinstance(value, type) and _is_machinery(key))):
                        queue.append((_join(name, key), item))
            if own and code is not value:
                queue.extend((cls.__name__, cls) for cls in type(value).__mro__)
        self._seen = self._read()


class _Live:
    """Holds one value, which is read anew each time."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read = read

    def __iter__(self) -> Iterator[Any]:
        with suppress(ValueError):  # A closure's cell may be empty.
            yield self.read()


def _is_installed(module: str) -> bool:
    return "-packages" in str(getattr(sys.modules.get(module), "__file__", ""))


def _holders(path: str, value: Any, own: bool) -> list[tuple[str, Any]]:
    """The mappings and other iterables in which a value keeps its state. ``own`` is for a plugin's code."""
    if isinstance(value, dict | list | tuple | set | deque):
        return [(path, value if len(value) <= MAX_ITEMS else _Live(value.__len__))]
    if isinstance(value, np.ndarray):
        return [(path, _Live(value.tobytes))] if value.size <= MAX_ITEMS else []
    if isinstance(value, np.random.Generator):
        return [(path, _Live(lambda: str(value.bit_generator.state)))]
    if isinstance(value, np.random.RandomState):
        return [(path, _Live(lambda: str(value.get_state()[2:])))]  # type: ignore[index]
    if isinstance(value, random.Random | itertools.count):
        return [(path, _Live(lambda: hash(value.getstate()) if type(value) is random.Random else repr(value)))]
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


def _is_machinery(name: str) -> bool:
    return name.startswith("__") and name != "__call__"


def _items(holder: Iterable[Any]) -> list[tuple[Any, Any]]:
    if isinstance(holder, _Live):
        return [(None, value) for value in holder]
    return list(holder.items() if isinstance(holder, Mapping) else enumerate(holder))


def _join(path: str, key: Any) -> str:
    if not isinstance(key, str):
        return f"{path}[{key}]" if isinstance(key, int) else path
    return path if key in ("_modules", "_parameters", "_buffers") else f"{path}.{key}"


def _same(before: Any, now: Any) -> bool:
    if isinstance(before, tuple) and isinstance(now, tuple):
        return len(before) == len(now) and all(map(_same, before, now))
    if not (isinstance(before, _ATOMS) and type(now) is type(before)):
        return before is now
    return bool(before == now or (before != before and now != now))
