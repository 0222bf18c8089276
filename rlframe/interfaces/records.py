"""What the loop, agents, buffers and estimators hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rlframe.arrays import Array as Array
from rlframe.errors import InputError
from rlframe.kernels import kernel


class Choice(NamedTuple):
    """What ``act`` may return in place of the actions alone: with arrays [N,...] that become the step's ``extras``."""

    action: Array
    extras: dict[str, Array]


def action_of(result: Array | Choice) -> Array:
    """The actions in what ``act`` returned."""
    return result.action if isinstance(result, Choice) else result


@dataclass(slots=True, init=False)
class Transition:
    """Real steps, with leading axes [n] or [T,N]. Nobody changes the arrays, so they may be kept.

    ``next_obs`` is the true successor, never the first observation of the next episode. A step of
    the loop holds at most one row per env, and usually all of them; ``env`` says whose each row is.
    """

    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    truncated: Array
    env: Array
    mask: Array | None
    """Which discrete actions were allowed in ``obs``, where the env says so."""
    next_mask: Array | None
    extras: dict[str, Array]
    """Further arrays with the same leading axes: those of a ``Choice``, and the spec's ``info_keys``."""

    def __init__(
        self,
        obs: Array,
        action: Array,
        reward: Array,
        next_obs: Array,
        terminated: Array,
        truncated: Array,
        env: Array,
        mask: Array | None = None,
        next_mask: Array | None = None,
        extras: Any = None,
        **named: Array,
    ) -> None:
        """Any other keyword is an extra too, so ``Transition(**steps.arrays())`` is ``steps`` again."""
        self.obs, self.action, self.reward = obs, action, reward
        self.next_obs, self.terminated, self.truncated = next_obs, terminated, truncated
        self.env, self.mask, self.next_mask = env, mask, next_mask
        self.extras = extras | named if extras else named

    def __len__(self) -> int:
        return len(self.reward)

    def arrays(self) -> dict[str, Array]:
        """Every array by its name, the extras among them."""
        return {name: array for name in FIELDS if (array := getattr(self, name)) is not None} | self.extras

    def map(self, function: Callable[[Array], Array]) -> Transition:
        fields: list[Any] = [None if array is None else function(array) for array in _fields(self)]
        return Transition(*fields, **{name: function(array) for name, array in self.extras.items()})

    def flat(self) -> Transition:
        """From [T,N] to [T·N]."""
        return self.map(lambda array: array.reshape(-1, *array.shape[2:]))

    @staticmethod
    def concatenate(parts: Sequence[Transition]) -> Transition:
        """Only the extras that every part has are kept."""
        if len({part.mask is None for part in parts}) > 1:  # Until an env gave a mask, everything was allowed.
            width = next(part.mask.shape[1] for part in parts if part.mask is not None)
            free = [np.ones((len(part), width), bool) for part in parts]
            parts = [replace(p, mask=f, next_mask=f) if p.mask is None else p for p, f in zip(parts, free, strict=True)]
        first = parts[0]
        fields = {name: list(map(attrgetter(name), parts)) for name in FIELDS if getattr(first, name) is not None}
        for name in first.extras:
            if all(name in part.extras for part in parts):
                fields[name] = [part.extras[name] for part in parts]
        return Transition(**{name: _joined(arrays) for name, arrays in fields.items()})


def _joined(arrays: list[Any]) -> Array:
    """As ``np.concatenate``, which for a rollout's thousands of small arrays is a third as fast as to join bytes."""
    first, dtypes = arrays[0], list(map(attrgetter("dtype"), arrays))
    if 0 < first.nbytes <= 1024 and first.dtype.kind in "biuf" and dtypes.count(first.dtype) == len(arrays):
        with suppress(TypeError):  # One of them is not in one piece.
            return np.frombuffer(bytearray().join(arrays), first.dtype).reshape(-1, *first.shape[1:])
    return np.concatenate(arrays)


FIELDS = tuple(Transition.__dataclass_fields__)[:-1]
"""The names that an extra cannot have."""
_fields = attrgetter(*FIELDS)


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """What an estimator sees: T steps of N envs, every field [T,N], with raw rewards.

    Termination zeroes the bootstrap. Termination, truncation and the last row each stop a trace.
    """

    reward: Array
    value: Array
    next_value: Array
    terminated: Array
    truncated: Array
    log_ratio: Array | None = None
    """log π(a|s) − log μ(a|s), for steps that another policy μ took."""

    def __post_init__(self) -> None:
        shape = np.shape(self.reward)
        if len(shape) != 2:
            raise InputError(("reward", f"should have the shape [T,N], not {list(shape)}"))
        for name, given in vars(self).items():
            if given is None and name == "log_ratio":
                continue
            array = np.asarray(given)
            if array.shape != shape:
                raise InputError((name, f"should have the shape of reward, {list(shape)}, not {list(array.shape)}"))
            if name in ("terminated", "truncated"):
                if array.dtype != bool:
                    raise InputError((name, f"should be bool, not {array.dtype}"))
            elif array.dtype != np.float32:
                array = array.astype(np.float64, copy=False)  # Integer rewards would round the returns.
            object.__setattr__(self, name, array)

    @property
    def continues(self) -> Array:
        """Whether row t+1 is the next step of the same episode."""
        continues: Array = ~(self.terminated | self.truncated)
        continues[-1:] = False
        return continues

    @property
    def bootstrap(self) -> Array:
        """V(s'), or 0 where the episode terminated."""
        return np.where(self.terminated, 0, self.next_value)

    def td_error(self, gamma: float) -> Array:
        """δ = r + γV(s') − V(s)."""
        error = np.empty(self.reward.shape, np.result_type(self.reward, self.value, self.next_value))
        _td_error(error, self.reward, self.value, self.next_value, self.terminated, float(gamma))
        return error


@kernel
def _td_error(error: Array, reward: Array, value: Array, next_value: Array, terminated: Array, gamma: float) -> None:
    for t in range(error.size):
        bootstrap = gamma * next_value.flat[t]
        error.flat[t] = reward.flat[t] + (0.0 if terminated.flat[t] else bootstrap) - value.flat[t]


class Sample(NamedTuple):
    """B draws from a replay buffer. The target is ``reward + discount · V(next_obs)``."""

    obs: Array
    action: Array
    reward: Array
    """The discounted sum over the k ≤ n steps of the window."""
    next_obs: Array
    discount: Array
    """γ^k, or 0 where the window ends in termination."""
    weight: Array
    """Corrects the loss for draws that are not uniform."""
    slot: Array
    """The index by which priorities are written back."""
    mask: Array | None = None
    next_mask: Array | None = None
    extras: dict[str, Array] = {}  # noqa: RUF012 - A named tuple has no default factory.
    """Those of each window's first step."""


class Sequences(NamedTuple):
    """B draws of T successive steps from a replay buffer."""

    steps: Transition
    """[T,B]. Where the buffer holds no next step, the row is terminated or truncated."""
    valid: Array
    """[T,B], false from where a run has ended. Those rows repeat its last step or, with ``run_on``, begin it again."""
    weight: Array
    slot: Array
    """Of each first step, [B], as in a ``Sample``."""
