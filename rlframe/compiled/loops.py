"""The loops over many copies of a compiled env. Each is compiled once for each env, with that env's kernels inlined."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.compiled.draws import integer
from rlframe.kernels import kernel

KERNELS = ("reset", "step", "observe", "recover")
# Stand-ins, which `loops_of` replaces with the kernels of an env.
_reset: Any = None
_step: Any = None
_observe: Any = None
_recover: Any = None

BAD_ACTION = -1


@kernel
def _decode(action: Array, units: Array, ready: Array) -> bool:
    """As ``Actions.decode_batch`` does. False if an action is not finite, or none of the choices."""
    given, decoded = action.flat, ready.flat
    for first in range(0, action.size, len(units)):
        for index in range(len(units)):
            unit = units[index]
            value = unit.centre + unit.radius * given[first + index]
            inside = min(max(value, unit.low), unit.high)
            if not math.isfinite(value) or (unit.discrete and np.floor(inside) != value):
                return False
            decoded[first + index] = inside
    return True


@kernel
def _all_finite(array: Array) -> bool:
    finite = True
    for value in array.flat:
        finite &= np.isfinite(value)
    return finite


@kernel
def _written(result: Any) -> None:
    """This test, like the next, is settled when it is compiled."""
    if result is not None:
        raise TypeError("reset, observe and recover must return nothing; write into the array, as in state[:] = ...")


@kernel
def _flag(terminated: Any) -> None:
    if not isinstance(terminated, bool):
        raise TypeError("step must return the reward first, and then True or False for whether the episode terminates")


@kernel
def _outcome(result: Any) -> tuple[float, bool]:
    reward, terminated = result
    _flag(terminated)
    return reward, terminated


def begin(constants: Array, blank: Array, states: Array, copies: Array, rows: Array, obs: Array) -> bool:
    """Start an episode in these rows. Returns whether their observations are finite."""
    finite = True
    for row in rows:
        copy, state, seen = copies[row], states[row], obs[row]
        for index in range(blank.size):
            state.flat[index] = blank.flat[index]
        seen.fill(0)
        _written(_reset(constants[0], state, copy.stream))
        _written(_observe(constants[0], state, seen))
        copy.total, copy.length = 0.0, 0
        finite &= _all_finite(seen)
    return finite


def advance(
    constants: Array,
    states: Array,
    copies: Array,
    time_limit: int,
    units: Array,
    ready: Array,
    ended: Array,
    action: Array,
    obs: Array,
    reward: Array,
    terminated: Array,
    truncated: Array,
) -> tuple[int, bool]:
    """Step every copy. Returns how many rows it wrote to ``ended``, or BAD_ACTION, and whether all is finite."""
    if not _decode(action, units, ready):
        return BAD_ACTION, True
    count = 0
    for row in range(len(states)):
        copy, state = copies[row], states[row]
        reward[row], terminated[row] = _outcome(_step(constants[0], state, ready[row], copy.stream))
        _written(_observe(constants[0], state, obs[row]))
        copy.total += reward[row]
        copy.length += 1
        truncated[row] = copy.length >= time_limit
        if terminated[row] or truncated[row]:
            ended[count] = row
            count += 1
    return count, _all_finite(obs) and _all_finite(reward)


def follow(
    constants: Array,
    states: Array,
    streams: Array,
    units: Array,
    ready: Array,
    plans: Array,
    gamma: float,
    total: Array,
    discount: Array,
) -> bool:
    """Take the actions [B,T] from the states [B], while their discounts are not 0. False for a bad action."""
    if not _decode(plans, units, ready):
        return False
    for row in range(len(states)):
        state = states[row]
        for time in range(ready.shape[1]):
            if discount[row] == 0:
                break
            reward, terminated = _outcome(_step(constants[0], state, ready[row, time], streams[0]))
            total[row] += discount[row] * reward
            discount[row] *= 0.0 if terminated else gamma
    return True


def play_out(
    constants: Array, states: Array, streams: Array, units: Array, ready: Array, steps: int, gamma: float
) -> Array:
    """From each state, the discounted return of uniform discrete actions, which the second stream draws."""
    totals = np.zeros(len(states))
    for row in range(len(states)):
        state, discount = states[row], 1.0
        for _ in range(steps):
            for index in range(len(units)):
                ready.flat[index] = units[index].low + integer(streams[1], units[index].high - units[index].low + 1)
            reward, terminated = _outcome(_step(constants[0], state, ready[0], streams[0]))
            totals[row] += discount * reward
            discount *= gamma
            if terminated:
                break
    return totals


def observe(constants: Array, states: Array, obs: Array) -> None:
    for row in range(len(states)):
        _written(_observe(constants[0], states[row], obs[row]))


def recover(constants: Array, obs: Array, states: Array) -> None:
    for row in range(len(states)):
        _written(_recover(constants[0], obs[row], states[row]))


class Loops(NamedTuple):
    begin: Callable[..., bool]
    advance: Callable[..., tuple[int, bool]]
    follow: Callable[..., bool]
    play_out: Callable[..., Array]
    observe: Callable[..., None]
    recover: Callable[..., None]


def function_of(env: type, method: str) -> Any:
    """The Python function, whether or not it is marked as a kernel."""
    return getattr(found := getattr(env, method), "py_func", found)


_compiled_as: Counter[str] = Counter()


@cache
def loops_of(env: type, compiler: Callable[[Any], Any] = kernel) -> Loops:
    """The kernels become globals of copies of the loops, since Numba cannot keep a closure over them on disk."""
    kernels = {f"_{name}": compiler(function_of(env, name)) for name in KERNELS}
    # Numba names files and machine code after a function, so a class that is defined again needs another name.
    _compiled_as[name := f"{env.__module__}.{env.__name__}.{compiler.__name__}"] += 1
    loops = [FunctionType(globals()[loop].__code__, globals() | kernels) for loop in Loops._fields]
    for loop in loops:
        loop.__qualname__ = f"{name}.{_compiled_as[name]}.{loop.__name__}"
    return Loops(*map(kernel, loops))
