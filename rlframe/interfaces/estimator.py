"""The estimator of advantages and value targets."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np

from rlframe.errors import RunError
from rlframe.interfaces.records import Array, Rollout
from rlframe.kernels import kernel
from rlframe.wiring.component import Component


class Estimator(Component):
    """Holds no state and sees no network or buffer, so it is its own spec."""

    kind = "estimator"
    has_torch_code = False

    needs_critic: ClassVar[bool] = True
    """Whether it is meaningless without learned values. Agents with no critic refuse it."""
    needs_episodes: ClassVar[bool] = False
    """Whether a rollout must hold whole episodes. Agents supply those or refuse it."""
    discounts_from_start: ClassVar[bool] = False
    """Whether its advantages already count time from the episode's start, so that γ^t must not weight them again."""
    equals: ClassVar[dict[str, dict[str, Any]]] = {}
    """For ``rlframe check``: each estimator that it equals, at that one's defaults, and under which of its own options.

    GAE has ``{"td": {"lam": 0}, "monte_carlo": {"lam": 1}}``. A subclass with its own ``estimate`` declares anew.
    """
    unbiased_for: ClassVar[Literal["advantage", "policy_gradient"] | None] = None
    """For ``rlframe check``: what its mean is, given an exact critic. It is inherited as ``equals`` is.

    "advantage" is Q(s,a) − V(s). "policy_gradient" may be off by a baseline that depends on the state alone.
    """

    @abstractmethod
    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        """The advantage and the critic's target, both [T,N]."""

    def checked_estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        """``estimate``, for callers that take any plugin: a wrong shape would broadcast into nonsense."""
        result, shape = self.estimate(rollout, gamma), rollout.reward.shape
        parts = list(map(np.asarray, result)) if np.iterable(result) else []
        if [part.shape for part in parts] != [shape, shape]:
            wanted = f"(advantage, target), two arrays of the shape {list(shape)}"
            raise RunError(f"{type(self).__name__}.estimate should return {wanted}; `rlframe check` says more")
        return parts[0], parts[1]


def discounted_sum(terms: Array, decay: Array | float, continues: Array | None = None) -> Array:
    """y[t] = terms[t] + decay · y[t+1], from the last row to the first; all [T,N].

    ``decay`` is an array, or a number that counts only where ``continues`` is true.
    """
    rate, each = (1.0, np.asarray(decay)) if continues is None else (float(decay), continues)
    if terms.ndim != 2 or terms.shape != each.shape:
        raise ValueError(f"terms {terms.shape} and decay {each.shape} should both be [T,N]")
    total = np.empty(terms.shape, np.result_type(terms, np.float32))
    _accumulate(total, terms, rate, each)
    return total


@kernel
def _accumulate(total: Array, terms: Array, rate: float, each: Array) -> None:
    later = np.zeros(total.shape[1])
    for t in range(total.shape[0] - 1, -1, -1):
        for n in range(total.shape[1]):
            total[t, n] = later[n] = terms[t, n] + rate * each[t, n] * later[n]
