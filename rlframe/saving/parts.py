"""Which objects and functions an owner was built with. A resume builds those anew, so it needs them in their places."""

import gc
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from rlframe.saving.form import Unsavable, is_constant, is_torch, layer_attributes, own_attributes, registered


class Parts:
    def __init__(self, owner: object, where: str) -> None:
        self._walk = partial(_parts, owner, where, ())
        self._built = {path: (type(part), id(part), _reference(part)) for path, part in self._walk()}

    def check(self) -> None:
        """An object may have given way to one of its class, if nothing refers to it any more. Else Unsavable."""
        successors: dict[int, int] = {}
        predecessors: dict[int, int] = {}
        for path, part in self._walk():
            if path not in self._built:
                raise _refusal(path, "was made after the start")
            kind, number, old = self._built[path]
            if old() is not None and old() is not part:
                gc.collect()
            if type(part) is not kind or not (old() is None or old() is part or old() == part):
                raise _refusal(path, "has been replaced")
            if (
                successors.setdefault(number, id(part)) != id(part)
                or predecessors.setdefault(id(part), number) != number
            ):
                raise _refusal(path, "is shared in another way than at the start")


def _refusal(path: str, what: str) -> Unsavable:
    return Unsavable(
        f"{path} {what}, which a resume could not repeat; make it in the constructor or in setup and change it in "
        "place, as with load_state_dict, choose among parts by an index, or name it in the class's `transient`"
    )


def _reference(part: object) -> Callable[[], object]:
    return weakref.ref(part) if hasattr(type(part), "state_dict") and hasattr(part, "__weakref__") else lambda: part


def _parts(value: Any, where: str, outer: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """Not those inside an object that saves or loads itself in its own way, since it may make them."""
    held: Mapping[Any, Any] = value if isinstance(value, Mapping) else {}
    if isinstance(value, list | tuple | deque):
        held = dict(enumerate(value))
    elif hasattr(type(value), "load_state_dict"):
        yield where, value
        if is_torch(value, "nn.Module"):
            held = registered(value) | ({} if type(value).__module__.startswith("torch.") else layer_attributes(value))
        elif hasattr(value.state_dict, "gives_saved_form") and value.load_state_dict.__module__.startswith("rlframe"):
            held = own_attributes(value)
    elif isinstance(value, partial) or (callable(value) and is_constant(value) and not isinstance(value, weakref.ref)):
        yield where, value
    for key, item in held.items():
        if not (isinstance(item, int | float | str) or id(item) in outer or key in getattr(value, "transient", ())):
            yield from _parts(item, f"{where}.{key}", (*outer, id(value)))
