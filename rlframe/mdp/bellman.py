"""The Bellman operators."""

from typing import Any, NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.kernels import in_blocks
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.passes import back_up, blocks, tables
from rlframe.mdp.policies import action_probabilities


class Backup(NamedTuple):
    """One application of the optimality operator T to some values u."""

    q: Array
    """r + γPu, [S,A]; −∞ for actions that are not allowed."""
    v: Array
    """Tu, [S]."""
    policy: Array
    """The first best action in each state, [S]."""
    low: float
    """min (Tu − u)."""
    high: float
    """max (Tu − u)."""
    size: float
    """max |u|."""


def backup(mdp: FiniteMDP, v: Array, gamma: float) -> Backup:
    values = np.require(checks.shaped(np.asarray(v), "v", (mdp.num_states,)), np.float64, ("C", "W"))
    q, best, policy = np.empty(mdp.allowed.shape), np.empty_like(values), np.empty(len(values), np.int64)
    parts = in_blocks(back_up, blocks(mdp.transitions), tables(mdp), float(gamma), values, q, best, policy)
    low, high, size = zip(*parts, strict=True)
    return Backup(q, best, policy, min(low), max(high), max(size))


def action_values(mdp: FiniteMDP, v: Any, gamma: float) -> Array:
    """Q = r + γPv, [S,A]; −∞ for actions that are not allowed."""
    return backup(mdp, checks.finite(v, "v", (mdp.num_states,)), checks.discount(gamma)).q


def bellman_optimality(mdp: FiniteMDP, v: Any, gamma: float) -> Array:
    """(Tv)(s) = max_a E[r + γv(s')]."""
    return np.asarray(action_values(mdp, v, gamma).max(axis=1))


def bellman_expectation(mdp: FiniteMDP, policy: Any, v: Any, gamma: float) -> Array:
    """(T^π v)(s) = E_{a~π}[r + γv(s')]."""
    q = np.where(mdp.allowed, action_values(mdp, v, gamma), 0)
    return np.asarray((action_probabilities(mdp, policy) * q).sum(axis=1))
