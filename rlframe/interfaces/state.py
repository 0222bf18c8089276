"""State that saves itself: nested dicts of arrays and JSON values, found among an object's attributes."""

from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from inspect import isroutine
from typing import Any, ClassVar

import numpy as np

from rlframe.interfaces.context import Context
from rlframe.wiring.spec import Spec

State = dict[str, Any]
_KINDS = "(kinds)"
"""Says which attributes were tensors or tuples, for those that a new object holds as None."""


class Stateful:
    """Saves every attribute but specs, the context, functions and those named in ``transient``.

    Arrays, tensors, numbers, text, NumPy generators, objects with a ``state_dict`` (torch modules
    and optimisers too), and lists and dicts of these can be saved. Anything else is an error, never a silent loss.
    """

    transient: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> State:
        """The state, sharing memory with this object: write or copy it before the object changes."""
        return self._capture(name for name in vars(self) if name not in self.transient)

    def load_state_dict(self, state: State) -> None:
        """Arrays and tensors are filled in place, so views of them stay valid."""
        kinds = state.get(_KINDS, {})
        for name, saved in state.items():
            current = getattr(self, name, None)
            if current is None and name in kinds:
                setattr(self, name, _of_kind(kinds[name], restore(None, saved), getattr(self, "device", None)))
            elif name != _KINDS:
                setattr(self, name, restore(current, saved))

    def _capture(self, names: Iterable[str]) -> State:
        values = {name: getattr(self, name) for name in names}
        owner = type(self).__name__
        state = {name: capture(value, f"{owner}.{name}") for name, value in values.items() if not is_constant(value)}
        kinds = {name: kind for name, value in values.items() if (kind := _kind(value))}
        return state | {_KINDS: kinds} if kinds else state


def is_constant(value: Any) -> bool:
    """Whether it is settings or code. An object that merely has ``__call__`` may well have state."""
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return False
    frozen = callable(value) and getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    code = isroutine(value) or isinstance(value, type | partial | np.ufunc) or hasattr(value, "__wrapped__")
    return frozen or code or isinstance(value, Spec | Context)


def _kind(value: Any) -> str | None:
    """What its saved form does not show."""
    return "tuple" if isinstance(value, tuple) else "tensor" if hasattr(value, "detach") else None


def _of_kind(kind: str, saved: Any, device: Any) -> Any:
    if kind == "tuple":
        return tuple(saved)
    from torch import tensor

    return tensor(saved, device=device)


def capture(value: Any, where: str) -> Any:
    if value is None or isinstance(value, bool | int | float | str | np.ndarray | np.generic):
        return value
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if hasattr(value, "detach"):  # A torch tensor, recognised without importing torch.
        return value.detach().cpu().numpy()
    if hasattr(value, "param_groups"):  # A torch optimiser, whose state is keyed by numbers.
        state = value.state_dict()
        return capture({**state, "state": {str(key): item for key, item in state["state"].items()}}, where)
    if hasattr(value, "state_dict"):
        return capture(value.state_dict(), where)
    if isinstance(value, list | tuple | deque):
        return [capture(item, f"{where}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: capture(item, f"{where}.{key}") for key, item in value.items()}
    raise TypeError(
        f"{where} is a {type(value).__name__} that cannot be saved; hold it as arrays, lists or dicts with text "
        "keys, give it state_dict and load_state_dict, or name it in the class's `transient`"
    )


def restore(current: Any, saved: Any) -> Any:
    """The value that takes the place of ``current``: itself, filled in, wherever that is possible."""
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
    elif isinstance(current, np.random.RandomState):
        current.set_state(saved)
    elif hasattr(current, "detach") and saved is not None:
        if current.shape != np.shape(saved):
            raise ValueError(f"a saved tensor has the shape {np.shape(saved)}, not {tuple(current.shape)}")
        current.detach().copy_(current.new_tensor(saved))
    elif hasattr(current, "named_parameters"):  # A torch module: its state_dict shares its memory.
        for name, weights in current.state_dict().items():
            restore(weights, saved[name])
    elif hasattr(current, "param_groups"):
        from torch import tensor

        moments = {
            int(key): {name: tensor(item) if isinstance(item, np.ndarray) else item for name, item in items.items()}
            for key, items in saved["state"].items()
        }
        current.load_state_dict({**saved, "state": moments})
    elif hasattr(current, "load_state_dict"):
        current.load_state_dict(saved)
    elif isinstance(current, np.ndarray) and isinstance(saved, np.ndarray) and current.shape == saved.shape:
        current[...] = saved
    elif isinstance(current, list | tuple | deque) and isinstance(saved, list):
        old = current if len(current) == len(saved) else [None] * len(saved)
        items = list(map(restore, old, saved))
        if isinstance(current, deque):
            return deque(items, current.maxlen)
        return getattr(current, "_make", type(current))(items)
    elif isinstance(current, dict) and isinstance(saved, dict):
        items_by_key = {key: restore(current.get(key), item) for key, item in saved.items()}
        current.clear()
        current.update(items_by_key)
    else:
        return saved.copy() if isinstance(saved, np.ndarray) else saved
    return current
