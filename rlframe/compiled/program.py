"""A compiled env's definition, checked and put into the arrays that its loops take."""

import dis
import inspect
import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from rlframe.arrays import Array
from rlframe.compiled.definition import CompiledEnv, Spaces
from rlframe.compiled.loops import KERNELS, function_of, loops_of
from rlframe.errors import InputError
from rlframe.kernels import kernel
from rlframe.spaces import Actions, Observations

_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_UNIT = np.dtype(
    [*((name, np.float64) for name in ("centre", "radius", "low", "high")), ("discrete", bool)], align=True
)


class Program:
    def __init__(self, rules: CompiledEnv, compiler: Callable[[Any], Any] = kernel) -> None:
        self.rules, self.loops, self.name = rules, loops_of(type(rules), compiler), type(rules).__name__
        _refuse_misused_arguments(type(rules))
        seen, self.action_space, state = Spaces(*rules.spaces())
        for space in seen, self.action_space:
            if not isinstance(space, _ARRAYS):
                problem = f"{self.name} has the space {space!s:.80}, but a kernel needs one array"
                raise InputError(f"{problem}; use Box, Discrete, MultiDiscrete or MultiBinary")
        if isinstance(self.action_space, spaces.Box) and self.action_space.dtype.kind != "f":
            raise InputError(f"{self.name} acts in a Box of integers; use MultiDiscrete")
        self.observation_space = seen
        self.obs_shape, self.obs_dtype = seen.shape or (1,), np.dtype(seen.dtype)
        default = np.float64 if self.obs_dtype.kind == "f" else np.int64
        self.blank = np.zeros(self.obs_shape, default) if state is None else np.array(state, order="C")
        """The state that ``reset`` and ``recover`` are given."""
        if self.blank.dtype.kind not in "biuf" or not self.blank.ndim:
            raise InputError(f"the state of {self.name} should be an array of numbers, but is {state!r:.80}")
        if not rules.defines("observe") and self.blank.size != math.prod(self.obs_shape):
            sizes = f"a state of {self.blank.size} numbers and observations of {math.prod(self.obs_shape)}"
            raise InputError(f"{self.name} has {sizes}, so it needs a method observe(state, obs)")
        self.constants = _record(rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.rules,)

    def states_of(self, obs: Array) -> Array:
        """The states that some observations show, which are in the env's own units."""
        if self.rules.defines("observe") and not self.rules.defines("recover"):
            raise InputError(f"{self.name} has no method recover(obs, state), to find the state that it shows")
        states, obs = self.blank[None].repeat(len(obs), 0), np.ascontiguousarray(obs, self.obs_dtype)
        self.loops.recover(self.constants, obs.reshape(len(obs), *self.obs_shape), states)
        return states

    def observations_of(self, states: Array) -> Array:
        obs = np.zeros((len(states), *self.obs_shape), self.obs_dtype)
        self.loops.observe(self.constants, states, obs)
        return self.batch(obs)

    def batch(self, obs: Array) -> Array:
        """From what kernels write to Gymnasium's shape, in which a Discrete observation has no axis."""
        return obs if self.observation_space.shape else obs[:, 0]

    def is_encoded(self, observations: Observations) -> bool:
        """Whether an agent sees the observations just as kernels write them."""
        alike = (observations.shape, observations.dtype) == (self.obs_shape, self.obs_dtype)
        return alike and isinstance(self.observation_space, spaces.Box)

    def units(self, actions: Actions | None) -> Array:
        """How the loops decode each coordinate of an agent's actions or, without ``actions``, of the env's own.

        An agent's number for a combination of coordinates must be decoded beforehand.
        """
        own = actions or Actions(self.action_space)
        units = np.zeros(len(own.low if own.continuous else own.coordinates), _UNIT)
        if own.continuous:
            units["low"], units["high"], centre, radius = own.low, own.high, own.centre, own.radius
        else:
            units["low"], units["high"], units["discrete"] = own.start, own.start + own.coordinates - 1, True
            centre, radius = units["low"], np.ones(len(units))
        units["centre"], units["radius"] = (0, 1) if actions is None or own.combined else (centre, radius)
        return units

    def room_for_actions(self, *count: int) -> Array:
        return np.empty((*count, *(self.action_space.shape or ())), self.action_space.dtype)


@cache
def _refuse_misused_arguments(rules: type) -> None:
    for method in KERNELS:
        function, wanted = function_of(rules, method), [*inspect.signature(getattr(CompiledEnv, method)).parameters]
        try:
            inspect.signature(function).bind(*wanted)
        except TypeError:
            raise InputError(f"{rules.__name__}.{method} should take the arguments ({', '.join(wanted)})") from None
        written = function.__code__.co_varnames[wanted.index("obs" if method == "observe" else "state")]
        for before, one in pairwise(dis.get_instructions(function)):
            in_place = before.opname == "BINARY_OP" and before.argrepr.endswith("=")
            name = one.argval[0] if isinstance(one.argval, tuple) and one.argval else one.argval  # As in Python 3.13.
            if one.opname.startswith(("STORE_FAST", "STORE_DEREF")) and name == written and not in_place:
                raise InputError(
                    f"{rules.__name__}.{method} assigns to the name {written}, which leaves the env's array as it was; "
                    f"write {written}[:] = ..., or give the new array another name"
                )


@cache
def _used_of_self(rules: type, method: str) -> list[str]:
    """Numba would report one that is missing as a bare KeyError."""
    code = function_of(rules, method).__code__
    pairs = pairwise(dis.get_instructions(code))
    loads = (use for load, use in pairs if load.opname.startswith("LOAD_FAST") and load.argval == code.co_varnames[0])
    return [use.argval for use in loads if use.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")]


def _record(rules: CompiledEnv) -> Array:
    """What is ``self`` in a kernel, as an array of one record."""
    fields = {name: value for name, value in vars(rules).items() if isinstance(value, int | float)}
    values = {name: np.asarray(value) for name, value in (fields | rules.constants() or {"nothing": 0}).items()}
    if wrong := [name for name, value in values.items() if value.dtype.kind not in "biuf"]:
        raise InputError(f"the constant {wrong[0]!r} of {type(rules).__name__} should be a number or an array of them")
    for method in KERNELS:
        if lacking := [name for name in _used_of_self(type(rules), method) if name not in values]:
            raise InputError(
                f"{type(rules).__name__}.{method} uses self.{lacking[0]}, but there self has only numeric fields and "
                "constants; return a value from constants(), and mark a helper function @rlframe.kernel"
            )
    layout = np.dtype([(name, value.dtype, value.shape) for name, value in values.items()], align=True)
    record = np.zeros(1, layout)
    record[0] = tuple(values.values())
    return record
