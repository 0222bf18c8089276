"""What the checks of every kind share: how one is listed, how it fails, and how states are compared."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.state import State, capture
from rlframe.wiring.merge import merge
from rlframe.wiring.spec import Spec, validate

S = TypeVar("S", bound=Spec)


class CheckFailed(AssertionError):
    """What was seen, and what is probably wrong."""

    def __init__(self, seen: str, cause: str) -> None:
        super().__init__(seen, cause)
        self.seen, self.cause = seen, cause

    def __str__(self) -> str:
        return f"{self.seen}\nProbably: {self.cause}"


class Case:
    """``run`` takes the spec and a seed. ``after`` are the cases without which this one's diagnosis would mislead."""

    def __init__(self, name: str, run: Callable[[Any, int], None], *after: str) -> None:
        self.name, self.run, self.after = name, run, after


def require(holds: object, seen: str, cause: str) -> None:
    if not holds:
        raise CheckFailed(seen, cause)


def changed(spec: S, options: dict[str, Any]) -> S:
    return validate(type(spec), merge(spec.model_dump(mode="json"), options))


def where_possible(spec: S, **options: Any) -> S:
    """The spec with those of the options that it has, and accepts."""
    for name, value in options.items():
        try:
            spec = changed(spec, {name: value})
        except InputError:
            continue
    return spec


def snapshot(owner: object) -> State:
    """A copy of all that can be captured of an object's attributes, whether or not it saves them."""
    found = {}
    for name, value in vars(owner).items():
        with suppress(TypeError):
            found[name] = deepcopy(capture(value, name))
    return found


def leaves(state: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every array and plain value of a state, by its dotted path."""
    if isinstance(state, dict | list | tuple):
        for key, item in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, state


def differences(first: Any, second: Any) -> list[str]:
    """The paths at which two states are not bit for bit the same."""
    one, other = dict(leaves(first)), dict(leaves(second))
    return [path for path in one | other if path not in one or path not in other or not _same(one[path], other[path])]


def _same(first: Any, second: Any) -> bool:
    one, other = np.asarray(first), np.asarray(second)
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")


def attributes(paths: list[str]) -> str:
    """The attributes that some paths begin with, for a message."""
    return ", ".join(dict.fromkeys(path.partition(".")[0] for path in paths))
