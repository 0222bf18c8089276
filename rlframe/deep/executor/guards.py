"""A recording freezes Python's numbers and branches. Guards notice when that makes it wrong."""

import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import is_
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlframe.interfaces.state import is_constant

_CONTAINERS = (list, dict, set, deque)
_REGISTERS = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_TORCH_BOOKKEEPING = set(vars(nn.Module())) - {"training", "_modules"}


class Guards:
    """The attributes that a call read, of its owner and of everything that the owner holds."""

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self._values: dict[tuple[int, Any], tuple[dict[Any, Any], Any, Any]] = {}
        self._sizes: dict[int, tuple[Any, int]] = {}
        self._sequences: dict[int, tuple[Any, str, list[Any]]] = {}
        self._at_entry: dict[int, dict[str, Any]] = {}

    def changed(self) -> str | None:
        """What is no longer as the recording saw it. This runs before every replay, so its loops are C's."""
        if not all(map(is_, map(dict.get, self._owners, self._names), self._seen)):
            for owner, name, value in self._values.values():
                now = owner.get(name)
                if now is not value and not (type(now) in (int, float, str) and now == value):
                    return str(name)
        if list(map(len, self._sized)) != self._lengths:
            return "a dict, or a module's layers or hooks"
        if list(map(Tensor.data_ptr, self._tensors)) != self._addresses:
            return "a tensor's data"
        for sequence, name, items in self._sequences.values():
            if len(sequence) != len(items) or not all(map(is_, sequence, items)):
                return name
        return None

    @contextmanager
    def watching(self, owner: object) -> Iterator[None]:
        """For the length of the block, each object is of a subclass that reports access to it."""
        classes = [(held, type(held)) for held in _holdings(owner, set())]
        spies = {cls: self._spy(cls) for cls in {cls for _, cls in classes}}
        streams = _global_streams()
        for held, cls in classes:
            self._at_entry[id(vars(held))] = dict(vars(held))
            object.__setattr__(held, "__class__", spies[cls])
        try:
            yield
        finally:
            for held, cls in classes:
                object.__setattr__(held, "__class__", cls)
            self._at_entry.clear()
        self._owners, self._names, self._seen = ([entry[k] for entry in self._values.values()] for k in range(3))
        self._sized = [container for container, _ in self._sizes.values()]
        self._lengths = [length for _, length in self._sizes.values()]
        listed = [item for _, _, items in self._sequences.values() for item in items]
        self._tensors = [value for value in self._seen + listed if isinstance(value, Tensor)]
        self._addresses = [tensor.data_ptr() for tensor in self._tensors]
        if name := self.changed():
            self.obstacle = f"it changes {name}"
        if _global_streams() != streams:
            self.obstacle = "it draws from NumPy's or Python's global generator"

    def _spy(self, cls: Any) -> type:
        def get(held: object, name: str) -> Any:
            if not name.startswith("__"):
                self._notice(cls, object.__getattribute__(held, "__dict__"), name)
            return cls.__getattribute__(held, name) if name != "__class__" else cls

        def assign(held: object, name: str, value: Any) -> None:
            if getattr(held, name, None) is not value:  # `self.count += 1` on a tensor assigns the same tensor.
                self.obstacle = f"it sets the attribute {name}"
            cls.__setattr__(held, name, value)

        return type(cls)(cls.__name__, (cls,), {"__getattribute__": get, "__setattr__": assign, "__slots__": ()})  # type: ignore[no-any-return]

    def _notice(self, cls: type, attributes: dict[str, Any], name: str) -> None:
        if issubclass(cls, nn.Module):
            if name in _HOOKS:
                self._look_into(attributes[name], name)
            if name in _TORCH_BOOKKEEPING or (hasattr(nn.Module, name) and name not in attributes):
                return
            attributes = next((attributes[key] for key in _REGISTERS if name in attributes[key]), attributes)
        if name not in attributes:
            default = getattr(cls, name, None)
            if callable(default) or hasattr(default, "__get__"):
                return
            self._look_into(default, name)  # Absent, or a default on the class: the object may get its own later.
        value = self._at_entry.get(id(attributes), attributes).get(name)
        self._values.setdefault((id(attributes), name), (attributes, name, value))
        self._look_into(value, name)

    def _look_into(self, value: Any, name: str) -> None:
        if isinstance(value, dict):
            self._sizes.setdefault(id(value), (value, len(value)))
            for key, item in value.items():
                self._values.setdefault((id(value), key), (value, key, item))
        elif isinstance(value, _CONTAINERS):
            self._sequences.setdefault(id(value), (value, name, list(value)))
        if isinstance(value, (*_CONTAINERS, tuple, partial)) or hasattr(value, "__self__"):
            for item in _items(value):
                self._look_into(item, name)
        elif not (_is_watched(value) or _is_fixed(value)):
            self.obstacle = f"it uses {name}, a {type(value).__name__} that can change unseen"


def _global_streams() -> tuple[Any, ...]:
    return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]  # noqa: NPY002


def _items(value: Any) -> list[Any]:
    """What a container holds, or what a method or a partial is bound to."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if hasattr(value, "__self__"):
        return [value.__self__]
    return list(value.values() if isinstance(value, dict) else value)


def _is_fixed(value: Any) -> bool:
    fixed = (bool, int, float, str, np.generic, Tensor, torch.device, torch.dtype, ModuleType)
    return value is None or isinstance(value, fixed) or is_constant(value)


def _is_watched(value: Any) -> bool:
    written_in_python = type(value).__module__.partition(".")[0] not in ("builtins", "types", "random", "numpy")
    plain = hasattr(value, "__dict__") and written_in_python and not _is_fixed(value)
    return plain or isinstance(value, nn.Module)


def _holdings(value: Any, seen: set[int]) -> Iterator[object]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, (*_CONTAINERS, tuple, partial)) or hasattr(value, "__self__"):
        for item in _items(value):
            yield from _holdings(item, seen)
    elif _is_watched(value):
        yield value
        yield from _holdings(vars(value), seen)
