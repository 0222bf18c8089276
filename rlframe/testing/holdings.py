"""All that an object holds, whether or not it saves it, so that a check can name what a resume lost."""

from contextlib import suppress
from copy import deepcopy
from inspect import isfunction
from typing import Any

from rlframe.interfaces.state import State, Stateful, Unsavable, capture, is_constant
from rlframe.saving.form import attributes_of, is_torch, layer_attributes, registered
from rlframe.wiring.hooks import is_built_in

OUTSIDE = "(outside) "
"""Begins the name of what belongs to a class or to a closure."""
_LIBRARIES = ("abc", "builtins", "collections", "numpy", "torch", "typing")


def snapshot(owner: object) -> State:
    """A copy of the object's attributes at any depth, with those of their classes and what their functions enclose."""
    return _contents(owner, {id(owner)})


def _contents(owner: Any, seen: set[int]) -> State:
    held = attributes_of(owner)
    if is_torch(owner, "nn.Module"):
        held = layer_attributes(owner) | registered(owner)
    for cls in type(owner).__mro__:
        if not is_built_in(cls.__module__) and cls.__module__.partition(".")[0] not in _LIBRARIES:
            shared = {name: value for name, value in vars(cls).items() if not name.startswith(("__", "_abc"))}
            held |= {f"{OUTSIDE}the attribute {name} of the class {cls.__name__}": x for name, x in shared.items()}
    return {name: _copy(value, seen) for name, value in held.items()}


def _copy(value: Any, seen: set[int]) -> Any:
    if isfunction(value):
        return {} if id(value) in seen else _enclosed(value, seen | {id(value)})
    if is_constant(value):
        return {}
    if _is_opened(value):
        return {} if id(value) in seen else _contents(value, seen | {id(value)})
    if isinstance(value, list | tuple) and any(map(_is_opened, value)):
        return [_copy(item, seen) for item in value]
    with suppress(Unsavable):
        return deepcopy(capture(value, "value"))
    return sorted(map(repr, value)) if isinstance(value, set) else {}


def _is_opened(value: Any) -> bool:
    """Built-in objects that save themselves in their own way hold caches and unused memory, which would mislead."""
    if is_torch(value, "nn.Module"):
        return True
    home = type(value).__module__
    if is_built_in(home):
        return isinstance(value, Stateful) and type(value).state_dict is Stateful.state_dict
    return hasattr(value, "__dict__") and home.partition(".")[0] not in _LIBRARIES


def _enclosed(function: Any, seen: set[int]) -> State:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            found[f"{OUTSIDE}the variable {name} in the closure of {function.__name__}"] = _copy(
                cell.cell_contents, seen
            )
    return found
