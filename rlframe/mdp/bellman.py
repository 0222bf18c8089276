"""The Bellman operators, and finite horizons, which apply them a fixed number of times."""

from typing import Any, NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.kernels import in_blocks
from rlframe.mdp import checks
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.passes import back_up, blocks, tables
from rlframe.mdp.policies import action_probabilities, follow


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


MAX_ENTRIES = 500_000_000


class Plan(NamedTuple):
    v: Array
    """``v[t]`` is the best return from step t to the horizon T, [T+1,S]."""
    policy: Array
    """``policy[t]`` is the action to take at step t, [T,S]."""


def backward_induction(mdp: FiniteMDP, horizon: int, gamma: float = 1.0, *, final: Any = None) -> Plan:
    """V_t = T V_{t+1}, from V_T = ``final`` (default: 0)."""
    horizon, gamma, states = checks.whole(horizon, "horizon"), checks.discount(gamma), mdp.num_states
    if horizon * states > MAX_ENTRIES:
        raise InputError(("horizon", f"should be at most {MAX_ENTRIES // states:,} for {states:,} states"))
    v, policy = np.zeros((horizon + 1, states)), np.zeros((horizon, states), np.int64)
    if final is not None:
        v[-1] = checks.finite(final, "final", (states,))
    for t in reversed(range(horizon)):
        backed = backup(mdp, v[t + 1], gamma)
        v[t], policy[t] = backed.v, backed.policy
    return Plan(v, policy)


def finite_horizon_values(mdp: FiniteMDP, policy: Any, horizon: int, gamma: float = 1.0) -> Array:
    """What a stationary policy earns in ``horizon`` steps, [S]: as many sweeps of T^π from 0."""
    gamma, (chain, rewards) = checks.discount(gamma), follow(mdp, policy)
    v = np.zeros(mdp.num_states)
    for _ in range(checks.whole(horizon, "horizon")):
        v = rewards + gamma * (chain @ v)
    return v
