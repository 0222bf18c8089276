"""The saved form, and what counts as state.

Arrays, JSON values, lists and dicts with text keys stand for themselves. Anything else is a dict that says what it
was under the key ``TYPE``, such as ``{"(type)": "tuple", "items": [1, 2]}``. Keys in parentheses are the form's own.
"""

import logging
import random
import re
import sys
import weakref
from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import cache, partial
from inspect import isroutine
from operator import attrgetter
from pathlib import PurePath
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.wiring.spec import Spec

TYPE = "(type)"
CLASS = "(class)"
"""The module and the name of a class. A class is only ever looked for among those that are already loaded."""
KEYS = "(keys)"
"""The keys of a dict, in the order of its entries, where they are not all text."""
VALUE = "(value)"
"""What an object's ``state_dict`` returned, where that is not a plain dict."""
LAYERS = "(layers)"
"""By layer, what a torch module's own ``state_dict`` leaves out."""
GRADIENTS = "(gradients)"
"""Those that a module's parameters have accumulated."""
FOR_POLICY = "(policy)"
"""Marks a module's state as bound for an agent that may have another number of envs."""

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_SETTINGS = (Spec, type, ModuleType, np.ufunc, np.dtype, PurePath, logging.Logger, re.Pattern, weakref.ref)
_SETTINGS_MODULES = (
    "rlframe.spaces.",
    "rlframe.interfaces.context",
    "rlframe.interfaces.network",
    "rlframe.run.factory",
)


class Unsavable(InputError, TypeError):
    """Some state cannot be saved, or cannot be put back. The message names the attribute."""


def is_torch(value: object, *names: str) -> bool:
    """Whether it is of one of these classes, such as "nn.Module". Nothing is while torch has not been imported."""
    return "torch" in sys.modules and isinstance(value, _torch_classes(names))


@cache
def _torch_classes(names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(attrgetter(name)(sys.modules["torch"]) for name in names)


def is_space(value: object) -> bool:
    return "gymnasium" in sys.modules and isinstance(value, sys.modules["gymnasium"].Space)


def subspaces(space: Any) -> list[Any]:
    parts = getattr(space, "spaces", ())
    return list(parts.values() if isinstance(parts, dict) else parts)


def is_constant(value: Any) -> bool:
    """Whether it is settings or code. An object that merely has ``__call__`` may well have state."""
    if isinstance(value, _SETTINGS):
        return True
    if hasattr(value, "state_dict"):
        return False
    if isinstance(value, partial) or isroutine(value):
        return not bound_state(value)
    settings = type(value).__module__.startswith(_SETTINGS_MODULES) or is_torch(value, "device", "dtype")
    return settings or hasattr(value, "__wrapped__")


def bound_state(function: Any) -> dict[str, Any]:
    """The generator behind a method such as ``rng.normal``, or those arguments of a partial that can change."""
    if not isinstance(function, partial):
        owner = getattr(function, "__self__", None)
        return {"self": owner} if isinstance(owner, GENERATORS) and not _is_global(owner) else {}
    arguments = {str(position): value for position, value in enumerate(function.args)} | function.keywords
    changing = (*GENERATORS, list, dict, np.ndarray)
    found = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, changing) or is_torch(value, "Tensor", "Generator")
    }
    return found | ({"(function)": function.func} if bound_state(function.func) else {})


def _is_global(generator: object) -> bool:
    """The process's generators belong to the run, not to an object that holds ``np.random.normal``."""
    return any(generator is getattr(draw, "__self__", None) for draw in (random.random, np.random.normal))


def is_record(cls: type) -> bool:
    """Whether its objects are no more than their attributes."""
    return is_dataclass(cls) or cls.__module__.startswith("torch.distributions.")


def attributes_of(owner: object) -> dict[str, Any]:
    """Those in ``__dict__`` and those in slots."""
    members = (item for cls in type(owner).__mro__ if "__slots__" in vars(cls) for item in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType) and hasattr(owner, name)]
    return {name: getattr(owner, name) for name in slots} | getattr(owner, "__dict__", {})


def own_attributes(owner: object, left_out: Iterable[str] = ()) -> dict[str, Any]:
    """Those that the class does not name as ``transient``."""
    skipped = {*left_out, *getattr(owner, "transient", ())}
    return {name: value for name, value in attributes_of(owner).items() if name not in skipped}


def registered(layer: Any) -> dict[str, Any]:
    """A torch layer's own parameters, buffers and children, with those that are None."""
    names = set(dir(layer)) - set(dir(type(layer))) - vars(layer).keys()
    found = {name: getattr(layer, name, None) for name in sorted(names)}
    return found | dict(layer.named_children()) | dict(layer.named_parameters(recurse=False))  # dir omits numbers.


def layer_attributes(layer: Any) -> dict[str, Any]:
    """Its mode and what its author set, without torch's own tables."""
    return {name: value for name, value in vars(layer).items() if name not in _module_bookkeeping()}


@cache
def _module_bookkeeping() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch"].nn.Module())) - {"training"}


def device_of(owner: Any) -> Any:
    """Where its tensors belong, or None if it does not say."""
    if is_torch(owner, "nn.Module"):
        return next((tensor.device for tensor in (*owner.parameters(), *owner.buffers())), None)
    if is_torch(owner, "optim.Optimizer"):
        return next((weights.device for group in owner.param_groups for weights in group["params"]), None)
    device = attributes_of(owner).get("device")
    return device if is_torch(device, "device") else None


def as_policy(saved: Any) -> Any:
    """The same state, with every module in it marked ``FOR_POLICY`` and without gradients."""
    if isinstance(saved, list):
        return [as_policy(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if LAYERS in saved:
        saved = {key: item for key, item in saved.items() if key != GRADIENTS} | {FOR_POLICY: True}
    return {key: as_policy(item) for key, item in saved.items()}
