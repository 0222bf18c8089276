"""From the saved form back into a newly built object."""

import random
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from rlframe.saving import torch_objects
from rlframe.saving.form import (
    CLASS,
    KEYS,
    TYPE,
    VALUE,
    Unsavable,
    attributes_of,
    bound_state,
    device_of,
    is_constant,
    is_record,
    is_space,
    is_torch,
    subspaces,
)

_DICTS: dict[str, Any] = {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict, "defaultdict": defaultdict}
_DEFAULTS = {None: None} | {cls.__name__: cls for cls in (int, float, list, dict, deque, Counter)}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_NUMBERS: dict[str, Any] = {"complex": complex, "slice": slice, "range": range}
_outer: ContextVar["Restoring | None"] = ContextVar("outer", default=None)
"""The pass that a nested ``Stateful`` is part of, since it may have been built with its owner's list or array."""


def restore(current: Any, saved: Any, where: str = "") -> Any:
    """The value that takes the place of ``current``: itself, filled in, wherever that is possible."""
    return Restoring().value(current, saved, where or type(current).__name__)


def restore_attributes(owner: object, saved: Mapping[str, Any]) -> None:
    (_outer.get() or Restoring()).attributes(owner, saved, type(owner).__name__)


class Restoring:
    """One pass over a saved state. Where it has no ``TYPE``, as in format 1, the new object shows what was meant."""

    def __init__(self, device: Any = None, *, for_loader: bool = False) -> None:
        self.device = device
        """For tensors that the new object does not have yet."""
        self.for_loader = for_loader
        """Whether the result goes to a ``load_state_dict``, which copies what it needs and fills in its own objects."""
        self.filled: dict[Any, tuple[Any, Any, Any]] = {}
        """By identity, each mutable value that was restored, what it was restored from, and the result."""
        self._classes: dict[tuple[Any, ...], Any] = {}

    def value(self, current: Any, saved: Any, where: str) -> Any:
        if not isinstance(saved, dict | list | np.ndarray):
            return saved
        if isinstance(saved, dict) and saved.get(TYPE) == "kept":
            return self._lacking(saved, "a function, a setting or a part", where) if current is None else current
        if (identity := _identity(current)) is None:
            return self._restored(current, saved, where)
        if identity in self.filled:  # As after `self.h = self.c = zeros(3)`: the two may have parted since.
            _, before, result = self.filled[identity]
            return result if _equal(before, saved) else self._restored(None, saved, where)
        result = self._restored(current, saved, where)
        self.filled[identity] = current, saved, result
        return result

    def reserve(self, current: Any, saved: Any) -> None:
        """Keep the memory of ``current`` for this state, which something else fills in."""
        self.filled[_identity(current)] = current, saved, current

    def attributes(self, owner: Any, saved: Mapping[str, Any], where: str) -> None:
        held = attributes_of(owner)
        with self.on_device_of(owner):
            for name, item in _entries(_with_format_1_kinds(saved, held)).items():
                value = self.value(held.get(name), item, f"{where}.{name}")
                if name not in held or value is not held[name]:
                    (object.__setattr__ if is_record(type(owner)) else setattr)(owner, name, value)

    def decoded(self, saved: Any, where: str) -> Any:
        """What a ``state_dict`` returned, with its tuples, tensors and keys."""
        return Restoring(self.device, for_loader=True).value(None, saved, where)

    @contextmanager
    def on_device_of(self, owner: object) -> Iterator[None]:
        outer, self.device = self.device, device_of(owner) or self.device
        yield
        self.device = outer

    def _restored(self, current: Any, saved: Any, where: str) -> Any:
        kind = saved.get(TYPE) if isinstance(saved, dict) else None
        if hasattr(current, "load_state_dict") and kind in (None, "object") and not isinstance(current, type):
            return self._object(current, saved, where)
        if kind in ("tensor", "sparse") or (isinstance(saved, np.ndarray) and is_torch(current, "Tensor")):
            return torch_objects.tensor(current, saved, self.device, where)
        if isinstance(saved, np.ndarray) or kind == "array":
            return self._array(current, saved, where)
        if isinstance(saved, list) or kind in ("tuple", "deque"):
            return self._sequence(current, saved, where)
        if kind in ("Generator", "RandomState") or (not kind and isinstance(current, _NUMPY_GENERATORS)):
            return _numpy_generator(current, saved)
        if kind is None or kind in _DICTS:
            return self._mapping(current, saved, where)
        if kind in ("record", "enum"):
            return self._record(current, saved, where)
        return self._other(current, saved, where)

    def _lacking(self, saved: Any, what: str, where: str) -> Any:
        """For state that can only be filled into something that the new object does not have."""
        if self.for_loader:
            return saved
        raise Unsavable(
            f"{where} cannot be restored: it was {what}, which a newly built object does not have there; "
            "make it in the constructor or in setup, or name it in the class's `transient`"
        )

    def _object(self, current: Any, saved: Any, where: str) -> Any:
        if isinstance(saved, dict) and CLASS in saved and saved[CLASS][1] != type(current).__qualname__:
            return self._lacking(saved, f"a {saved[CLASS][1]}", where)
        with self.on_device_of(current):
            if is_torch(current, "nn.Module"):
                torch_objects.load_module(current, saved, self, where)
                return current
            if isinstance(saved, dict):
                saved = saved.get(VALUE, {key: item for key, item in saved.items() if key not in (TYPE, CLASS)})
            if is_torch(current, "optim.Optimizer"):
                torch_objects.load_optimizer(current, saved, self, where)
            elif getattr(current.state_dict, "gives_saved_form", False):
                token = _outer.set(self)
                try:
                    current.load_state_dict(saved)
                finally:
                    _outer.reset(token)
            else:
                current.load_state_dict(self.decoded(saved, where))
        return current

    def _array(self, current: Any, saved: Any, where: str) -> Any:
        if isinstance(saved, dict):
            flat = np.array(saved["bytes"]).view(np.lib.format.descr_to_dtype(self.decoded(saved["dtype"], where)))
            if saved["shape"] is None:
                return flat[0]
            saved = flat.reshape(saved["shape"])
        fits = isinstance(current, np.ndarray) and (current.shape, current.dtype) == (saved.shape, saved.dtype)
        if fits and current.flags.writeable:
            current[...] = saved
            return current
        return saved if self.for_loader else saved.copy()

    def _sequence(self, current: Any, saved: Any, where: str) -> Any:
        listed = saved if isinstance(saved, list) else saved["items"]
        old = list(current) if isinstance(current, list | tuple | deque) else []
        if not (same_length := len(old) == len(listed)):
            # Objects and functions cannot be made anew, so those stay in their places.
            old = [item if hasattr(item, "load_state_dict") or callable(item) else None for item in old]
            old += [None] * (len(listed) - len(old))
        items = [self.value(old[index], item, f"{where}[{index}]") for index, item in enumerate(listed)]
        if type(current) is _bare_type(saved):  # Something else may hold it too.
            if isinstance(current, tuple):
                return current if same_length and all(map(_is_same, old, items)) else tuple(items)
            if isinstance(current, list) or (isinstance(current, deque) and current.maxlen == saved["maxlen"]):
                current.clear()
                current.extend(items)
                return current
        if isinstance(saved, list):
            if isinstance(current, deque):
                return deque(items, current.maxlen)
            if isinstance(current, tuple):
                return getattr(current, "_make", type(current))(items)
            return items
        if saved[TYPE] == "deque":
            return deque(items, saved["maxlen"])
        if CLASS not in saved:
            return tuple(items)
        fields = tuple(saved["fields"])
        cls = self._class(current, saved, tuple, lambda cls: getattr(cls, "_fields", ()) == fields)
        if cls is None:
            return namedtuple("Record", fields, rename=True)(*items) if fields else tuple(items)
        return cls(items) if cls.__module__ in ("torch", "torch.return_types") else tuple.__new__(cls, items)

    def _mapping(self, current: Any, saved: dict[str, Any], where: str) -> Any:
        entries = saved if TYPE not in saved else _entries(saved)
        keys = self.decoded(saved[KEYS], where) if TYPE in saved and KEYS in saved else entries
        old = current if isinstance(current, Mapping) else {}
        items = {
            key: self.value(old.get(key), item, f"{where}.{key}")
            for key, item in zip(keys, entries.values(), strict=True)
        }
        items |= {key: item for key, item in old.items() if key not in items and is_constant(item)}
        cls = _DICTS[saved.get(TYPE, "dict")]
        if not isinstance(current, MutableMapping if cls is dict else cls):
            if cls is defaultdict and saved["(default)"] not in _DEFAULTS:
                if self.for_loader:
                    return items
                self._lacking(saved, f"a defaultdict of {saved['(default)']}", where)
            current = defaultdict(_DEFAULTS[saved["(default)"]]) if cls is defaultdict else cls()
        current.clear()
        for key, item in items.items():
            current[key] = item
        return current

    def _record(self, current: Any, saved: dict[str, Any], where: str) -> Any:
        if saved[TYPE] == "enum":
            if cls := self._class(current, saved, Enum, lambda cls: saved["name"] in cls.__members__):
                return cls[saved["name"]]
        elif is_record(type(current)) and type(current).__qualname__ == saved[CLASS][1]:
            # A frozen one may be a default that other objects share.
            frozen = getattr(getattr(current, "__dataclass_params__", None), "frozen", False)
            record = copy(current) if frozen else current
            self.attributes(record, saved, where)
            return record
        elif cls := self._class(None, saved, object, _is_inert_record):
            self.attributes(record := object.__new__(cls), saved, where)
            return record
        return self._lacking(saved, f"a {saved[CLASS][1]}", where)

    def _class(self, current: Any, saved: dict[str, Any], base: type, suits: Callable[[Any], bool]) -> Any:
        """The class of that name among those that are loaded, or None. Nothing is imported."""
        module, name = saved[CLASS]
        if isinstance(current, base) and type(current).__qualname__ == name and suits(type(current)):
            return type(current)
        if (key := (base, module, name)) not in self._classes:
            found = [cls for cls in _subclasses(base) if cls.__qualname__ == name and cls.__module__ == module]
            self._classes[key] = next(filter(suits, reversed(found)), None)
        return self._classes[key]

    def _other(self, current: Any, saved: dict[str, Any], where: str) -> Any:
        kind = saved[TYPE]
        if kind in _NUMBERS:
            return _NUMBERS[kind](*self.decoded(saved["items"], where))
        if kind == "bytes":
            return saved["bytes"].tobytes()
        if kind == "Random":
            generator = current if isinstance(current, random.Random) else random.Random(0)
            generator.setstate((saved["version"], tuple(saved["words"].tolist()), saved["gauss"]))
            return generator
        if kind == "torch.Generator":
            return torch_objects.generator(current, saved, self.device)
        if kind == "space" and is_space(current):
            self.value(subspaces(current), saved["parts"], where)
            current._np_random = self.value(current._np_random, saved["generator"], where)
            return current
        if kind == "function" and callable(current) and bound_state(current).keys() == _bound(saved).keys():
            return _rebound(current, self.value(bound_state(current), _bound(saved), where))
        return self._lacking(saved, f"a {saved[CLASS][1] if CLASS in saved else kind}", where)


_NUMPY_GENERATORS = (np.random.Generator, np.random.RandomState)


def _numpy_generator(current: Any, saved: dict[str, Any]) -> Any:
    state = {key: item for key, item in saved.items() if key != TYPE}
    if not isinstance(current, _NUMPY_GENERATORS):
        bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]](0)
        current = np.random.Generator(bits) if saved[TYPE] == "Generator" else np.random.RandomState(bits)
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = state
    else:
        current.set_state(state)
    return current


def _bare_type(saved: Any) -> type | None:
    if isinstance(saved, list):
        return list
    return None if CLASS in saved else {"tuple": tuple, "deque": deque}[saved[TYPE]]


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, int | float | str) and (type(one), repr(one)) == (type(other), repr(other)))


def _bound(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in saved.items() if name != TYPE}


def _rebound(function: Any, arguments: dict[str, Any]) -> Any:
    if not isinstance(function, partial):
        return function
    positional = [arguments.get(str(position), value) for position, value in enumerate(function.args)]
    keywords = {name: arguments.get(name, value) for name, value in function.keywords.items()}
    return partial(arguments.get("(function)", function.func), *positional, **keywords)


def _entries(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Without the form's own keys."""
    return {key: item for key, item in saved.items() if key not in (TYPE, CLASS, KEYS, "(default)", "(kinds)")}


def _with_format_1_kinds(saved: Mapping[str, Any], held: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 listed which attributes were tensors and which tuples, for those that a new object holds as None."""
    field = {"tensor": "value", "tuple": "items"}
    kinds = {name: kind for name, kind in saved.get("(kinds)", {}).items() if name in saved and held.get(name) is None}
    return {**saved, **{name: {TYPE: kind, field[kind]: saved[name]} for name, kind in kinds.items()}}


def _is_inert_record(cls: type) -> bool:
    """A file may ask for any loaded class, so only data is made: nothing that acts when it is called or freed."""
    calls = any("__call__" in vars(base) for base in cls.__mro__) and not cls.__module__.startswith("torch.distrib")
    return is_record(cls) and not calls and not hasattr(cls, "__del__")


def _subclasses(base: type) -> list[type]:
    found: dict[int, type] = {}
    waiting = [base]
    while waiting:
        children: list[type] = type.__subclasses__(waiting.pop())
        for cls in children:
            if id(cls) not in found:
                found[id(cls)] = cls
                waiting.append(cls)
    return list(found.values())


def _identity(value: Any) -> Any:
    """Equal for two names of the same mutable data."""
    if isinstance(value, np.ndarray):
        return value.__array_interface__["data"][0], value.shape, value.dtype
    if is_torch(value, "Tensor"):
        with suppress(RuntimeError):  # A sparse tensor has no one address.
            return value.data_ptr(), value.shape, value.dtype
    if value is None or isinstance(value, int | float | str | tuple | np.generic) or hasattr(value, "state_dict"):
        return None
    return id(value)


def _equal(one: Any, other: Any) -> bool:
    one, other = (x.get("value", x) if isinstance(x, dict) and x.get(TYPE) == "tensor" else x for x in (one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    return type(one) is type(other) and bool(one == other)
