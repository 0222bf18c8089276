"""A recording freezes Python's numbers and branches. Guards notice when that makes it wrong."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from operator import is_
from typing import Any

import numpy as np
import torch
from torch import nn

from rlframe.interfaces.context import Context
from rlframe.wiring.spec import Spec

_CONTAINERS = (list, dict, set, deque)
_TORCH_BOOKKEEPING = set(vars(nn.Module())) - {"training"}


class Guards:
    """The attributes that a call read, of its owner and of everything that the owner holds."""

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self._values: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._contents: dict[int, tuple[Any, str, list[Any]]] = {}
        self._at_entry: dict[int, dict[str, Any]] = {}

    def changed(self) -> str | None:
        """The name of an attribute that is no longer what the recording saw."""
        for attributes, name, value in self._values.values():
            if (now := attributes.get(name)) is not value and not (type(now) in (int, float, str) and now == value):
                return name
        for container, name, items in self._contents.values():
            if len(now := _items(container)) != len(items) or not all(map(is_, now, items)):
                return name
        return None

    @contextmanager
    def watching(self, owner: object) -> Iterator[None]:
        """For the length of the block, each object is of a subclass that reports access to it."""
        classes = [(held, type(held)) for held in _holdings(owner, set())]
        spies = {cls: self._spy(cls) for cls in {cls for _, cls in classes}}
        for held, cls in classes:
            self._at_entry[id(vars(held))] = dict(vars(held))
            object.__setattr__(held, "__class__", spies[cls])
        try:
            yield
        finally:
            for held, cls in classes:
                object.__setattr__(held, "__class__", cls)
            self._at_entry.clear()
        if name := self.changed():
            self.obstacle = f"it changes the attribute {name}"

    def _spy(self, cls: Any) -> type:
        def get(held: object, name: str) -> Any:
            attributes = object.__getattribute__(held, "__dict__")
            if name in attributes.get("_buffers", ()):
                self._read(attributes["_buffers"], name)
            elif name in attributes:
                if not (issubclass(cls, nn.Module) and name in _TORCH_BOOKKEEPING):
                    self._read(attributes, name)
            elif isinstance(getattr(cls, name, ...), int | float | str | None) and name[0] != "_":
                self._read(attributes, name)  # A default on the class, which the object may hide later.
            return cls.__getattribute__(held, name) if name != "__class__" else cls

        def assign(held: object, name: str, value: Any) -> None:
            if getattr(held, name, None) is not value:  # `self.count += 1` on a tensor assigns the same tensor.
                self.obstacle = f"it sets the attribute {name}"
            cls.__setattr__(held, name, value)

        return type(cls)(cls.__name__, (cls,), {"__getattribute__": get, "__setattr__": assign, "__slots__": ()})  # type: ignore[no-any-return]

    def _read(self, attributes: dict[str, Any], name: str) -> None:
        value = self._at_entry.get(id(attributes), attributes).get(name)
        self._values.setdefault((id(attributes), name), (attributes, name, value))
        self._look_into(value, name)

    def _look_into(self, value: Any, name: str) -> None:
        if isinstance(value, _CONTAINERS):
            self._contents.setdefault(id(value), (value, name, _items(value)))
        if isinstance(value, (*_CONTAINERS, tuple)):
            for item in _items(value):
                self._look_into(item, name)
        elif not (_is_watched(value) or _is_fixed(value)):
            self.obstacle = f"it uses {name}, a {type(value).__name__} that can change unseen"


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_fixed(value: Any) -> bool:
    fixed = (bool, int, float, str, np.generic, torch.Tensor, torch.device, torch.dtype, Spec, Context)
    return value is None or isinstance(value, fixed) or callable(value)


def _is_watched(value: Any) -> bool:
    written_in_python = type(value).__module__.partition(".")[0] not in (
        "builtins",
        "types",
        "random",
        "numpy",
    )
    plain = hasattr(value, "__dict__") and written_in_python and not _is_fixed(value)
    return plain or isinstance(value, nn.Module)


def _holdings(value: Any, seen: set[int]) -> Iterator[object]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, (*_CONTAINERS, tuple)):
        for item in _items(value):
            yield from _holdings(item, seen)
    elif _is_watched(value):
        yield value
        yield from _holdings(vars(value), seen)
