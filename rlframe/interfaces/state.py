"""State that saves itself: nested dicts of arrays and JSON values, found among an object's attributes."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from rlframe.interfaces.context import Context
from rlframe.wiring.spec import Spec

State = dict[str, Any]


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
        for name, saved in state.items():
            setattr(self, name, restore(getattr(self, name, None), saved))

    def _capture(self, names: Iterable[str]) -> State:
        values = {name: getattr(self, name) for name in names}
        owner = type(self).__name__
        return {name: capture(value, f"{owner}.{name}") for name, value in values.items() if _changes(value)}


def _changes(value: Any) -> bool:
    return hasattr(value, "state_dict") or not (isinstance(value, Spec | Context) or callable(value))


def capture(value: Any, where: str) -> Any:
    if value is None or isinstance(value, bool | int | float | str | np.ndarray | np.generic):
        return value
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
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
