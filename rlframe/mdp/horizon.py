"""Finite horizons, where values and the best action depend on the time."""

from typing import Any, NamedTuple

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.bellman import backup
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.policies import follow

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
