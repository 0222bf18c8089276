"""What the checks of every kind share: how one is listed, how it fails, and how states are compared."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.state import Unsavable
from rlframe.wiring.merge import merge
from rlframe.wiring.spec import Spec, validate

S = TypeVar("S", bound=Spec)
T = TypeVar("T")


class CheckFailed(AssertionError):
    """What was seen, and what is probably wrong."""

    def __init__(self, seen: str, cause: str) -> None:
        super().__init__(seen, cause)
        self.seen, self.cause = seen, cause

    def __str__(self) -> str:
        return f"{self.seen}\nProbably: {self.cause}"


class NotApplicable(Exception):
    """The plugin refused, with a reason, all that a check could offer it. That is no fault, and no pass."""


class Case:
    """``run`` takes the spec and a seed, and may return a note for the author.

    ``after`` are the cases without which this one's diagnosis would mislead.
    """

    def __init__(self, name: str, run: Callable[[Any, int], str | None], *after: str) -> None:
        self.name, self.run, self.after = name, run, after


def require(holds: object, seen: str, cause: str) -> None:
    if not holds:
        raise CheckFailed(seen, cause)


def changed(spec: S, options: dict[str, Any]) -> S:
    settings, fields = spec.model_dump(mode="json"), type(spec).model_fields
    for name, value in options.items():
        settings[name] = merge(settings[name], value, fields[name].annotation) if name in fields else value
    return validate(type(spec), settings)


def where_possible(spec: S, **options: Any) -> S:
    """The spec with those of the options that it has, and accepts."""
    for name, value in options.items():
        try:
            spec = changed(spec, {name: value})
        except InputError:
            continue
    return spec


def accepted(attempt: Callable[[T], object], offers: Sequence[T]) -> Iterator[T]:
    """Make the attempt with each offer, such as a space, and give those that the plugin does not refuse."""
    refusals = []
    for offer in offers:
        try:
            attempt(offer)
        except Unsavable:
            raise
        except InputError as error:
            refusals.append(error)
        else:
            yield offer
    if len(refusals) == len(offers):
        raise NotApplicable(f"it refuses all that the check can offer: {refusals[0]}")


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


def attributes(paths: list[str], most: int = 6) -> str:
    """The attributes to which some paths lead, for a message. Of many, only those that the paths begin with."""
    steps = [[step for step in path.split(".") if not step.startswith("(")] for path in paths]
    for depth in None, 1:
        names = list(dict.fromkeys(".".join(_without_indices(path[:depth])) for path in steps))
        if len(names) <= most:
            break
    return ", ".join(names)


def _without_indices(steps: list[str]) -> list[str]:
    """Nor the fields in which the saved form keeps a tensor, a tuple or a generator."""
    while len(steps) > 1 and (steps[-1].isdecimal() or steps[-1] in ("value", "items", "state", "inc", "uinteger")):
        steps = steps[:-1]
    return steps
