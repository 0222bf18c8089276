"""The Python state around a function: what its owner holds, and what its code reads."""

import dis
import gc
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from itertools import count, islice
from operator import is_
from types import CodeType, FrameType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlframe.interfaces.buffer import Buffer

MAX_OBJECTS, MAX_ITEMS = 20_000, 1024
"""The nearest so many objects are looked into, and containers and arrays of up to so many items."""

_BENEATH = {"rlframe", "torch", "numpy", "pydantic", *sys.stdlib_module_names} - {"__main__"}
_TABLES = ("_modules", "_parameters", "_buffers")
_BOOKKEEPING = vars(nn.Module()).keys() - {"training", *_TABLES}
_ATOMS = (type(None), int, float, str, bytes, np.generic)
_MUTABLE = (dict, list, set, deque)
_CONTAINERS = (tuple, *_MUTABLE)


def is_users(module: str) -> bool:
    """Whether the module of this name belongs neither to rlframe's core nor to a library under it."""
    return module.partition(".")[0] not in _BENEATH and not module.startswith("namedtuple_")


class Snapshot:
    """An object's attributes and items at any depth. Tensors and the ``opaque`` type are only listed, in ``found``."""

    def __init__(self, owner: object, opaque: type) -> None:
        self.found: list[tuple[str, Any]] = []
        self._held: list[tuple[str, Any, list[Any]]] = []
        queue, visited = deque([(type(owner).__name__, owner)]), set()
        while queue and len(self._held) < MAX_OBJECTS:
            path, value = queue.popleft()
            if isinstance(value, (Tensor, opaque)):
                self.found.append((path, value))
            elif id(value) not in visited and not isinstance(value, type):
                visited.add(id(value))
                has_state = hasattr(type(value), "state_dict") or is_dataclass(value) or type(value) is SimpleNamespace
                holder: Any = getattr(value, "__dict__", {}) if has_state or value is owner else value
                if isinstance(value, Buffer):  # Of interest only for a model in it.
                    holder = {key: item for key, item in holder.items() if hasattr(item, "state_dict")}
                self._held.append((path, holder, values := _values(holder)))
                for key, item in zip(_keys(holder), values, strict=False):
                    if not (key in _BOOKKEEPING or isinstance(item, _ATOMS)):
                        queue.append((_join(path, key), item))

    def changed(self) -> str | None:
        """The path of something that is not as it was."""
        for path, holder, before in self._held:
            now = _values(holder)
            if len(now) != len(before):
                return path
            if not all(map(is_, before, now)):
                for key, one, other in zip(_keys(holder), before, now, strict=False):
                    if not _same(one, other):
                        return _join(path, key)
        return None


def _values(holder: Any) -> list[Any]:
    if isinstance(holder, _CONTAINERS):
        items = holder.values() if isinstance(holder, dict) else holder
        return list(items) if len(holder) <= MAX_ITEMS else [len(holder)]
    if isinstance(holder, np.ndarray):
        return [holder.tobytes()] if holder.size <= MAX_ITEMS else []
    if isinstance(holder, np.random.Generator):
        return [str(holder.bit_generator.state)]
    if isinstance(holder, np.random.RandomState):
        return [str(holder.get_state()[2:])]  # type: ignore[index]
    if type(holder) is random.Random:
        return [hash(holder.getstate())]
    return [repr(holder)] if isinstance(holder, count) else []


def _keys(holder: Any) -> Any:
    return holder if isinstance(holder, dict) else count() if isinstance(holder, list | tuple | deque) else [None]


def _join(path: str, key: Any) -> str:
    if not isinstance(key, str):
        return f"{path}[{key}]" if isinstance(key, int) else path
    return path if key in _TABLES else f"{path}.{key}"


def _same(before: Any, now: Any) -> bool:
    if isinstance(before, tuple) and isinstance(now, tuple):
        return len(before) == len(now) and all(map(_same, before, now))
    return before is now or (isinstance(before, _ATOMS) and type(now) is type(before) and bool(before == now))


class Reads:
    """The plain values that a third party's code names, such as ``self.steps``, on any of its branches."""

    def __init__(self) -> None:
        self.values: dict[tuple[str, str, int], tuple[Callable[[], Any], Any]] = {}
        """By name, place and holder: how to read it, and what it was after the call."""
        self.third_party = False
        """Whether any such code ran."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        frames: list[FrameType] = []

        def note(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and is_users(module := frame.f_globals.get("__name__", "")):
                frames.extend([] if module.startswith("rlframe_plugins.") else [frame])

        profiler: Any = sys.getprofile()
        collecting = gc.isenabled()
        gc.disable()  # Its callbacks and finalisers are no part of the function.
        sys.setprofile(note)
        try:
            yield
        finally:
            profiler.enable() if hasattr(profiler, "enable") else sys.setprofile(profiler)  # cProfile's is no function.
            if collecting:
                gc.enable()
        self.third_party = bool(frames)
        for frame in frames:
            for names, line in _dotted_names(frame.f_code):
                with suppress(Exception):  # From a __getattr__, on a branch that the call did not take.
                    self._add(frame, names, f" ({frame.f_code.co_filename}:{line})")

    def _add(self, frame: FrameType, names: tuple[str, ...], place: str) -> None:
        scope = frame.f_locals if names[0] in frame.f_locals else frame.f_globals
        if len(names) == 1 and scope is not frame.f_globals and names[0] not in frame.f_code.co_freevars:
            return
        holder, read = None, partial(scope.get, names[0])
        for depth, name in enumerate((*names[1:], ""), 1):
            if isinstance(value := read(), _ATOMS + _MUTABLE):
                self.values.setdefault((".".join(names[:depth]), place, id(holder)), (read, _plain(value)))
                return
            member = getattr(type(value), name, None)  # A method or a property has a frame of its own, if it is run.
            if isinstance(value, Tensor) or (hasattr(member, "__get__") and type(member) is not MemberDescriptorType):
                return
            holder, read = value, partial(getattr, value, name, None)

    def changed(self, later: "Reads | None" = None) -> str | None:
        """Which value is another by now, or was in a later call. Only a later call shows a closure's variables."""
        for key, (read, before) in self.values.items():
            now = later.values[key][1] if later and key in later.values else read()
            if now is not before and not _same(before, _plain(now)):
                return f"it reads {key[0]}, which changes{key[1]}"
        return None


def _plain(value: Any) -> Any:
    """Of a container, its length and the numbers among its first items."""
    if not isinstance(value, _MUTABLE):
        return value
    items = islice(value.values() if isinstance(value, dict) else value, 16)
    return len(value), *(item for item in items if isinstance(item, _ATOMS))


@lru_cache(1024)
def _dotted_names(code: CodeType) -> list[tuple[tuple[str, ...], int | None]]:
    """Each variable that the code loads, with the attributes that it goes on to, and the line."""
    found: list[tuple[tuple[str, ...], int | None]] = []
    continues = False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in step.opname:
            name = step.argval[-1] if isinstance(step.argval, tuple) else step.argval
            found.append(((name,), step.positions and step.positions.lineno))
            continues = True
        elif continues and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found[-1] = (*found[-1][0], step.argval), found[-1][1]
        elif step.opname not in ("COPY", "EXTENDED_ARG"):
            continues = False
    return found
