"""What the loop, agents, buffers and estimators hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlframe.errors import InputError

Array = NDArray[Any]


@dataclass(slots=True)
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
    mask: Array | None = None
    """Which discrete actions were allowed in ``obs``, where the env says so."""
    next_mask: Array | None = None

    def __len__(self) -> int:
        return len(self.reward)

    def arrays(self) -> dict[str, Array]:
        return {name: array for name in self.__dataclass_fields__ if (array := getattr(self, name)) is not None}

    def map(self, function: Callable[[Array], Array]) -> Transition:
        return Transition(**{name: function(array) for name, array in self.arrays().items()})

    @staticmethod
    def concatenate(parts: Sequence[Transition]) -> Transition:
        if len({part.mask is None for part in parts}) > 1:  # Until an env gave a mask, everything was allowed.
            width = next(part.mask.shape[1] for part in parts if part.mask is not None)
            free = [np.ones((len(part), width), bool) for part in parts]
            parts = [replace(p, mask=f, next_mask=f) if p.mask is None else p for p, f in zip(parts, free, strict=True)]
        names = parts[0].arrays()
        return Transition(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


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
        error: Array = self.reward + gamma * self.bootstrap - self.value
        return error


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
