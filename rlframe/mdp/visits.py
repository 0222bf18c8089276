"""Where a policy spends its time, and the policy gradient that follows from it."""

from typing import Any

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.evaluation import evaluate_policy
from rlframe.mdp.graph import closed_classes, steps_to
from rlframe.mdp.linear import LinearSystem, solve_among
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.policies import action_probabilities, follow, softmax_policy, uniform_policy


def reachable(mdp: FiniteMDP, policy: Any) -> Array:
    """Whether the policy can get to each state from the start, [S]."""
    return np.asarray(np.isfinite(steps_to(follow(mdp, policy)[0].T, mdp.start > 0)))


def state_occupancy(mdp: FiniteMDP, policy: Any, gamma: float, *, normalise: bool = False) -> Array:
    """ρ̂(s) = Σ_t γ^t P(s_t = s), [S]. Normalised, it sums to 1: for γ < 1 that is (1−γ)ρ̂.

    At γ = 1 it counts the visits before the end, and terminal states get 0.
    """
    gamma, (chain, _) = checks.discount(gamma), follow(mdp, policy)
    if gamma < 1:
        visits = LinearSystem(chain.T, mdp.start, gamma).solve()
    else:
        moving = reachable(mdp, policy) & ~mdp.terminal
        if (endless := moving & (closed_classes(chain) >= 0)).any():
            raise InputError(f"at gamma=1 the policy visits state {endless.argmax()} for ever; use a gamma below 1")
        visits = solve_among(chain.T, mdp.start, moving)
    visits = np.maximum(visits, 0)
    if normalise and not visits.any():
        raise InputError("every episode starts in a terminal state, so there are no visits to normalise")
    return np.asarray(visits / visits.sum() if normalise else visits)


def occupancy(mdp: FiniteMDP, policy: Any, gamma: float, *, normalise: bool = False) -> Array:
    """ρ̂(s,a) = ρ̂(s) π(a|s), [S,A]. Unnormalised, its product with the rewards sums to J(π)."""
    visits = state_occupancy(mdp, policy, gamma, normalise=normalise)
    return np.asarray(visits[:, None] * action_probabilities(mdp, policy))


def policy_from_occupancy(mdp: FiniteMDP, measure: Any) -> Array:
    """The stationary policy π(a|s) ∝ ρ(s,a), [S,A]; uniform in states that are never visited."""
    weights = checks.finite(measure, "occupancy", mdp.allowed.shape)
    if (weights < 0).any():
        raise InputError(("occupancy", f"is negative at {checks.pair(int(weights.argmin()), mdp.num_actions)}"))
    total = weights.sum(axis=1, keepdims=True)
    return action_probabilities(mdp, np.divide(weights, total, out=uniform_policy(mdp), where=total > 0))


def stationary_distribution(mdp: FiniteMDP, policy: Any = None) -> Array:
    """The long-run share of time in each state, [S]: a solution of μ = μΠP, for periodic chains too.

    Where there are several recurrent classes, each weighs as much as the start leads into it.
    """
    chain, _ = follow(mdp, policy)
    backward, label = sparse.csr_array(chain.T), closed_classes(chain)
    recurrent = np.flatnonzero(label >= 0)
    classes = np.unique(label[recurrent], return_inverse=True)[1]
    weight: Array = np.ones(1)
    if classes.any():
        arrivals = mdp.start + backward @ solve_among(backward, mdp.start, label < 0)
        weight = np.bincount(classes, arrivals[recurrent])
    # μ is proportional to the visits between two returns to one state. A rare state would make them overflow.
    crowd = LinearSystem(backward, (label >= 0).astype(np.float64), 1 - 0.01 / mdp.num_states).solve()
    order = np.lexsort((-crowd[recurrent], classes))
    anchor = np.zeros(mdp.num_states)
    anchor[recurrent[order[np.unique(classes[order], return_index=True)[1]]]] = 1
    visits = np.maximum(anchor + solve_among(backward, backward @ anchor, (label >= 0) & (anchor == 0)), 0)
    visits[recurrent] *= (weight / weight.sum() / np.bincount(classes, visits[recurrent]))[classes]
    return np.asarray(visits)


def policy_gradient(mdp: FiniteMDP, logits: Any, gamma: float) -> Array:
    """∇J for the softmax policy of ``logits`` [S,A]: ρ̂(s,a) A^π(s,a).

    For another parametrisation, apply the chain rule to this, with log π(a|s) as the logits.
    """
    policy = softmax_policy(mdp, logits)
    advantage = np.where(mdp.allowed, evaluate_policy(mdp, policy, gamma).advantage, 0)
    return np.asarray(occupancy(mdp, policy, gamma) * advantage)
