"""State that saves itself: found among an object's attributes, and kept as nested dicts of arrays and JSON values."""

from collections.abc import Iterable
from typing import ClassVar

from rlframe.arrays import State
from rlframe.saving import (
    Unsavable,
    as_policy,
    attributes_of,
    capture,
    capture_attributes,
    is_constant,
    restore,
    restore_attributes,
)

__all__ = ["State", "Stateful", "Unsavable", "capture", "is_constant", "restore"]


class Stateful:
    """Saves every attribute but specs, the context, functions and those named in ``transient``.

    Arrays, tensors, numbers, text, random generators, objects with a ``state_dict`` (torch modules, optimisers and
    schedulers too), and lists, tuples, deques, dicts and dataclasses of these can be saved, and come back as the
    types that they were. Anything else is an error that names the attribute, never a silent loss.
    """

    transient: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> State:
        """The state, sharing memory with this object: write or copy it before the object changes."""
        attributes = {name: value for name, value in attributes_of(self).items() if name not in self.transient}
        return capture_attributes(self, attributes, type(self).__name__)

    state_dict.gives_saved_form = True  # type: ignore[attr-defined]  # An override may add tuples or tensors.

    def load_state_dict(self, state: State) -> None:
        """Arrays and tensors are filled in place, so views of them stay valid."""
        restore_attributes(self, capture(state, type(self).__name__))

    def _capture(self, names: Iterable[str]) -> State:
        """These attributes, for a policy file."""
        state: State = as_policy(
            capture_attributes(self, {name: getattr(self, name) for name in names}, type(self).__name__)
        )
        return state
