"""Proofs of how far an estimate is from V*, for γ < 1, that hold in floating point.

With d = Tu − u, both V* − Tu and Q* − (r + γPu) lie between γ/(1−γ)·min d and γ/(1−γ)·max d. The
midpoint is therefore within half the width, which shrinks much faster than d where the chain mixes.
"""

import math
from typing import NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.mdp.bellman import Backup
from rlframe.mdp.checks import ROUNDOFF
from rlframe.mdp.model import FiniteMDP

_PRECISE_ENTRIES = 1_000_000
"""How much of the model is held in extended precision at a time."""


class Bound(NamedTuple):
    shift: float
    """What to add to the backed-up values."""
    error: float
    """max |Tu + shift − V*| is at most this."""
    rounding: float
    """The part of ``error`` that is due to rounding alone."""


def backup_error(mdp: FiniteMDP, size: float, roundoff: float = ROUNDOFF) -> float:
    """The most by which rounding changes an entry of Tu or of Tu − u, where max |u| = ``size``."""
    return 1.01 * roundoff * ((mdp.max_successors + 4) * size + 3 * mdp.max_reward)


def leak(mdp: FiniteMDP, gamma: float) -> float:
    """Stored rows sum to 1 only up to rounding, which acts as a change of γ by at most this."""
    return 4 * ROUNDOFF * (mdp.max_successors + 2) * gamma


def bound(mdp: FiniteMDP, backed: Backup, gamma: float, noise: float | None = None) -> Bound:
    noise, slack = backup_error(mdp, backed.size) if noise is None else noise, leak(mdp, gamma)
    if 1 - gamma <= 2 * slack or not math.isfinite(backed.high - backed.low):
        return Bound(0.0, np.inf, np.inf)
    horizons = ((gamma - slack) / (1 - gamma + slack), (gamma + slack) / (1 - gamma - slack))
    below = min((backed.low - noise) * horizon for horizon in horizons) - noise
    above = max((backed.high + noise) * horizon for horizon in horizons) + noise
    own = 8 * ROUNDOFF * (abs(below) + abs(above) + backed.size + mdp.max_reward)  # These lines round too.
    error = (above - below) / 2 + own
    return Bound((above + below) / 2, error, error - (backed.high - backed.low) / 2 * gamma / (1 - gamma))


def optimistic_bound(mdp: FiniteMDP, gamma: float, residual: float, size: float) -> Bound:
    """For values that came down from above V* by backups, and never exceeded ``size`` in magnitude.

    It holds on any set of states that the greedy policy never leaves, if |Tv − v| ≤ ``residual`` there.
    """
    gap = 1 - gamma - leak(mdp, gamma)
    rounding = 1.01 * backup_error(mdp, size) / gap if gap > 0 else np.inf
    return Bound(0.0, rounding + (1.01 * residual / gap if gap > 0 else 0), rounding)


def ceiling(mdp: FiniteMDP, gamma: float) -> Array:
    """Values that are surely at least V*, [S]."""
    best, slack = float(mdp.rewards[mdp.allowed].max()), min(leak(mdp, gamma), (1 - gamma) / 4)
    return np.where(mdp.terminal, 0, max(best / (1 - gamma - 2 * slack), best / (1 - gamma + 2 * slack)))


def precise_backup(mdp: FiniteMDP, v: Array, gamma: float) -> tuple[Backup, Array, Bound]:
    """A slow backup of values in extended precision, with Tv − v and the bound that it proves."""
    states, actions = mdp.allowed.shape
    q, change, policy = np.empty((states, actions)), np.empty(states), np.empty(states, np.int64)
    count = max(1, _PRECISE_ENTRIES // (actions * mdp.max_successors))
    for first in range(0, states, count):
        part = slice(first, min(first + count, states))
        expected = mdp.transitions[part.start * actions : part.stop * actions] @ v
        exact = np.where(mdp.allowed[part], mdp.rewards[part] + gamma * expected.reshape(-1, actions), -np.inf)
        q[part], change[part], policy[part] = exact, exact.max(axis=1) - v[part], exact.argmax(axis=1)
    backed = Backup(q, q.max(axis=1), policy, float(change.min()), float(change.max()), float(np.abs(v).max()))
    noise = backup_error(mdp, backed.size, float(np.finfo(v.dtype).eps) / 2) + 2 * ROUNDOFF * np.abs(change).max()
    return backed, change, bound(mdp, backed, gamma, float(noise))
