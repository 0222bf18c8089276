"""A digest of all that some envs hold. If it is the same after two resets, the same episodes follow."""

import hashlib
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rlframe.run.envs.restoring import ADDED_BY_MAKE, generator_state, is_standard, saves_itself
from rlframe.run.wrappers import Adapter, layers


def state_digest(envs: Sequence[Any]) -> bytes | None:
    """None where a part cannot be read, such as a socket or a compiled simulator. It holds within one process."""
    digest = hashlib.sha256()
    with suppress(Exception):  # Any object's own __reduce__ may run.
        _Reader(digest, [env.unwrapped for env in envs if is_standard(env)]).dump(list(envs))
        return digest.digest()
    return None


class _Reader(pickle.Pickler):
    """Pickle is the quickest walk over Python objects. What it writes here is never loaded."""

    def __init__(self, digest: Any, standard: list[Any]) -> None:
        super().__init__(SimpleNamespace(write=digest.update), 5)
        self.forgetful = {id(env) for env in standard if not type(env).__module__.startswith("gymnasium.vector")}
        """Simulators of which a seeded reset is known to leave nothing. Gymnasium's generic vector envs hold others."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, gymnasium.Env | VectorEnv):  # Their own pickles may hold only their arguments.
            return tuple, (), self._state(value)
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return tuple, (value.__qualname__,), (value.__defaults__, cells)
        if isinstance(value, type | ModuleType) and value is not tuple:
            return tuple, (value.__name__,)
        if isinstance(value, gymnasium.Space):
            return tuple, ()
        if _may_leave_out_attributes(value):
            create, arguments, *rest = value.__reduce_ex__(5)
            return create, arguments, (rest[:1], vars(value)), *rest[1:]
        return NotImplemented

    def _state(self, layer: Any) -> Any:
        inner = list(layers(layer))[1:2]
        if id(layer) in self.forgetful or isinstance(layer, Adapter) or type(layer) in ADDED_BY_MAKE:
            return inner
        return (inner, layer.state_dict(), generator_state(layer)) if saves_itself(layer) else vars(layer)


def _may_leave_out_attributes(value: Any) -> bool:
    """Whether it writes its own pickle, as a simulator does that is made anew from its arguments."""
    if not hasattr(value, "__dict__") or type(value).__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    names = "__getstate__", "__reduce__", "__reduce_ex__"
    return any(isinstance(getattr(type(value), name), FunctionType) for name in names)
