"""From live objects to the saved form."""

import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import cache, partial
from inspect import isroutine
from typing import Any

import numpy as np

from rlframe.saving.form import (
    CLASS,
    GRADIENTS,
    KEYS,
    LAYERS,
    TYPE,
    VALUE,
    Unsavable,
    bound_state,
    device_of,
    is_constant,
    is_record,
    is_space,
    is_torch,
    layer_attributes,
    own_attributes,
    registered,
    subspaces,
)

_PLAIN = frozenset({type(None), bool, int, float, str})
_KEPT = {TYPE: "kept"}
"""Holds the place of what the new object has anyway: settings, code, or an object that is saved elsewhere."""

_saved_elsewhere: ContextVar[frozenset[int]] = ContextVar("saved_elsewhere", default=frozenset())
"""The ids of the objects that are being captured, and of their layers and parameters."""
_on_accelerator: ContextVar[bool] = ContextVar("on_accelerator", default=False)


def capture(value: Any, where: str) -> Any:
    """The saved form of a value, which shares its arrays' memory. Errors call the value ``where``.

    The saved form of a saved form is the same again, so one ``state_dict`` may hold the result of another.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return {TYPE: "enum", CLASS: _name(value), "name": value.name}
    if isinstance(value, np.ndarray | np.generic):
        return _array(value, where)
    if isinstance(value, int | float | str):
        return value
    if id(value) in _saved_elsewhere.get() or is_constant(value):
        return dict(_KEPT)
    if is_torch(value, "Tensor"):
        return _tensor(value, where)
    if hasattr(value, "state_dict"):
        return _object(value, where)
    if is_space(value):  # Settings, but for the generator of ``sample``.
        return {TYPE: "space", **capture({"generator": value._np_random, "parts": subspaces(value)}, where)}
    if isinstance(value, Mapping):
        return _mapping(value, where)
    if isinstance(value, list | tuple | deque):
        return _sequence(value, where)
    if is_record(type(value)):
        return {TYPE: "record", CLASS: _name(value), **capture_attributes(value, own_attributes(value), where)}
    return _other(value, where)


def capture_attributes(owner: object, attributes: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The saved form of some of an object's attributes, without those that a new object has anyway."""
    with _inside(owner):
        saved = {name: capture(value, f"{where}.{name}") for name, value in attributes.items()}
    return {name: item for name, item in saved.items() if not _is_kept(item)}


@contextmanager
def _inside(owner: object, *parts: object) -> Iterator[None]:
    """A reference back to the owner, or to one of these parts of it, is not followed."""
    device = device_of(owner)
    elsewhere = _saved_elsewhere.set(_saved_elsewhere.get().union(map(id, (owner, *parts))))
    accelerator = _on_accelerator.set(_on_accelerator.get() if device is None else device.type != "cpu")
    try:
        yield
    finally:
        _saved_elsewhere.reset(elsewhere)
        _on_accelerator.reset(accelerator)


def _is_part() -> bool:
    """Whether the value belongs to an object. If not, the caller has the one to fill in, and needs no type."""
    return bool(_saved_elsewhere.get())


def _is_kept(saved: Any) -> bool:
    return isinstance(saved, dict) and saved.get(TYPE) == "kept"


def _name(value: object) -> list[str]:
    return [type(value).__module__, type(value).__qualname__]


def _refusal(what: str, where: str) -> Unsavable:
    return Unsavable(
        f"{where} is a {what} that cannot be saved; hold it as arrays, tensors, lists, tuples or dicts, "
        "give it state_dict and load_state_dict, or name it in the class's `transient`"
    )


def _array(value: Any, where: str) -> Any:
    dtype = value.dtype
    if dtype.hasobject or hasattr(value, "mask"):
        raise _refusal("NumPy array of objects" if dtype.hasobject else "masked array", where)
    if dtype.kind in "US" or (dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative):
        return value
    content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    described = capture(np.lib.format.dtype_to_descr(dtype), where)
    shape = list(value.shape) if isinstance(value, np.ndarray) else None
    return {TYPE: "array", "dtype": described, "shape": shape, "bytes": content}


def _tensor(value: Any, where: str) -> dict[str, Any]:
    torch = sys.modules["torch"]
    if value.is_sparse:
        value = value.detach().coalesce()
        parts = {"indices": _tensor(value.indices(), where), "values": _tensor(value.values(), where)}
        return {TYPE: "sparse", "shape": list(value.shape), **parts}
    if value.layout != torch.strided or value.is_quantized or value.is_meta or torch.nn.parameter.is_lazy(value):
        raise _refusal(f"{type(value).__name__} without ordinary memory", where)
    saved: dict[str, Any] = {TYPE: "tensor", "requires_grad": value.requires_grad and value.is_leaf}
    if value.is_leaf and value.grad is not None:
        saved["grad"] = _tensor(value.grad, f"{where}.grad")
    if value.is_cpu and _on_accelerator.get():
        saved["stays_on_cpu"] = True
    value = value.detach().cpu().resolve_conj().resolve_neg()
    if not (value.is_complex() or (value.is_floating_point() and value.dtype not in _numpy_floats())):
        return saved | {"value": value.numpy()}
    content = value.contiguous().reshape(-1).view(torch.uint8).numpy()
    return saved | {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape), "bytes": content}


def _numpy_floats() -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    return torch.float16, torch.float32, torch.float64


def _sequence(value: list[Any] | tuple[Any, ...] | deque[Any], where: str) -> Any:
    items = [item if type(item) in _PLAIN else capture(item, f"{where}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, list):
        return items
    if isinstance(value, deque):
        return {TYPE: "deque", "items": items, "maxlen": value.maxlen}
    if type(value) is tuple:
        return {TYPE: "tuple", "items": items}
    return {TYPE: "tuple", "items": items, CLASS: _name(value), "fields": list(getattr(value, "_fields", ()))}


def _mapping(value: Mapping[Any, Any], where: str) -> dict[str, Any]:
    entries = [(key, item) for key, item in value.items() if type(item) in _PLAIN or not is_constant(item)]
    saved: dict[str, Any] = {}
    if kind := next((cls for cls in (Counter, OrderedDict, defaultdict) if isinstance(value, cls)), None):
        saved = {TYPE: kind.__name__}
    if isinstance(value, defaultdict):
        saved["(default)"] = getattr(value.default_factory, "__qualname__", "?") if value.default_factory else None
    if not all(type(key) is str for key, _ in entries):
        saved = {TYPE: "dict", **saved, KEYS: [capture(key, f"a key of {where}") for key, _ in entries]}
        if any(map(_is_kept, saved[KEYS])):
            raise _refusal("dict with classes, functions or parameters as keys", where)
        entries = [(str(position), item) for position, (_, item) in enumerate(entries)]
    return saved | {key: capture(item, f"{where}.{key}") for key, item in entries}


def _object(value: Any, where: str) -> dict[str, Any]:
    if not hasattr(value, "load_state_dict"):
        raise Unsavable(f"{where} is a {type(value).__name__} that has state_dict but no load_state_dict")
    if is_torch(value, "nn.Module"):
        return _module(value, where)
    with _inside(value):
        saved = capture(value.state_dict(), where)
    if is_torch(value, "optim.Optimizer") and not type(value).__module__.startswith("torch."):
        with _inside(value, value.param_groups, *(p for group in value.param_groups for p in group["params"])):
            saved["(attributes)"] = _undeclared(value, own_attributes(value, _optimizer_bookkeeping()), where)
    if not isinstance(saved, dict) or TYPE in saved:
        return {TYPE: "object", CLASS: _name(value), VALUE: saved}
    return {TYPE: "object", CLASS: _name(value), **saved} if _is_part() else saved


def _module(module: Any, where: str) -> dict[str, Any]:
    """Its own ``state_dict``, with weights as bare arrays, and all that this leaves out."""
    saved: dict[str, Any] = {TYPE: "object", CLASS: _name(module)}
    with _inside(module):
        for name, item in module.state_dict().items():
            form = capture(item, f"{where}.{name}")
            is_weight = is_torch(item, "Tensor") and not name.endswith("_extra_state")
            saved[name] = form.get("value", form) if is_weight else form
        gradients = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
        saved[GRADIENTS] = capture(gradients, f"the gradient of {where}")
    with _inside(module, *module.modules(), *module.parameters()):
        saved[LAYERS] = {name: _layer(layer, name, saved, where) for name, layer in module.named_modules()}
    return saved


def _layer(layer: Any, name: str, weights: Mapping[str, Any], where: str) -> dict[str, Any]:
    prefix, transient = f"{name}." if name else "", getattr(layer, "transient", ())
    held = layer_attributes(layer) | {key: x for key, x in registered(layer).items() if prefix + key not in weights}
    attributes = {key: value for key, value in held.items() if key not in transient}
    frozen = [key for key, parameter in layer.named_parameters(recurse=False) if not parameter.requires_grad]
    return _undeclared(layer, attributes, f"{where}.{name}".rstrip(".")) | {"(frozen)": frozen}


def _undeclared(owner: Any, attributes: dict[str, Any], where: str) -> dict[str, Any]:
    """The attributes of a layer or an optimiser.

    One that cannot be saved is passed over if it is torch's machinery in a class of torch's,
    or if the class says for itself what else belongs in its state.
    """
    authors = [cls for cls in type(owner).__mro__ if not cls.__module__.startswith("torch.")][:-1]
    declares = any({"get_extra_state", "state_dict"} & vars(cls).keys() for cls in authors)
    saved = {}
    for name, value in attributes.items():
        try:
            item = capture(value, f"{where}.{name}")
        except Unsavable:
            if declares or (not authors and type(value).__module__.startswith("torch")):
                continue
            raise
        if not _is_kept(item):
            saved[name] = item
    return saved


@cache
def _optimizer_bookkeeping() -> frozenset[str]:
    torch = sys.modules["torch"]
    return frozenset(vars(torch.optim.SGD([torch.zeros(1)])))


def _other(value: Any, where: str) -> dict[str, Any]:
    if isinstance(value, np.random.Generator):
        return ({TYPE: "Generator"} if _is_part() else {}) | dict(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return {TYPE: "RandomState", **value.get_state(legacy=False)}
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        version, words, gauss = value.getstate()
        return {TYPE: "Random", "version": version, "words": np.array(words, np.uint32), "gauss": gauss}
    if is_torch(value, "Generator"):
        return {TYPE: "torch.Generator", "device": value.device.type, "state": value.get_state().numpy()}
    if isinstance(value, partial) or isroutine(value):
        return {TYPE: "function", **capture(bound_state(value), where)}
    if isinstance(value, bytes):
        return {TYPE: "bytes", "bytes": np.frombuffer(value, np.uint8)}
    if isinstance(value, complex):
        return {TYPE: "complex", "items": [value.real, value.imag]}
    if isinstance(value, slice | range):
        return {TYPE: type(value).__name__, "items": capture([value.start, value.stop, value.step], where)}
    raise _refusal(type(value).__name__, where)
