"""Tabular policies: an action for each state [S], or probabilities [S,A]."""

from typing import Any

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.checks import Matrix
from rlframe.mdp.model import FiniteMDP


def action_probabilities(mdp: FiniteMDP, policy: Any) -> Array:
    """π(a|s), [S,A], from either form. None stands for the only policy of a model with one action."""
    if policy is None:
        if mdp.num_actions > 1:
            raise InputError(("policy", f"is required, since the model has {mdp.num_actions} actions"))
        return np.ones((mdp.num_states, 1))
    given = checks.shaped(checks.numbers(policy, "policy"), "policy", (mdp.num_states,), mdp.allowed.shape)
    if given.ndim == 1:
        chosen = checks.indices(given, "policy", mdp.num_actions)
        probabilities: Array = (chosen[:, None] == np.arange(mdp.num_actions)).astype(np.float64)
    else:
        probabilities = checks.distributions(given, "policy", "state {}".format)
    if (forbidden := (probabilities > 0) & ~mdp.allowed).any():
        raise InputError(("policy", f"{checks.pair(int(forbidden.argmax()), mdp.num_actions)} is not allowed"))
    return probabilities


def uniform_policy(mdp: FiniteMDP) -> Array:
    """Every allowed action is equally likely, [S,A]."""
    return np.asarray(mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True))


def greedy_policy(q: Any) -> Array:
    """argmax_a Q(s,a), [S]. Ties go to the first action."""
    values = checks.numbers(q, "q")
    if values.ndim != 2 or np.isnan(values).any():
        raise InputError(("q", "should have the shape [S,A] and hold no NaN"))
    return np.asarray(values.argmax(axis=1))


def softmax_policy(mdp: FiniteMDP, logits: Any) -> Array:
    """π(a|s) ∝ exp logits[s,a] over the allowed actions, [S,A]."""
    masked = np.where(mdp.allowed, checks.finite(logits, "logits", mdp.allowed.shape), -np.inf)
    weights = np.exp(masked - masked.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def policy_matrix(probabilities: Array) -> Matrix:
    """Π, [S,S*A], with π(·|s) in row s at the columns s·A onwards."""
    columns = np.flatnonzero(probabilities)
    indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(probabilities, axis=1))])
    narrow = sparse.get_index_dtype(maxval=probabilities.size)  # Wider indices would widen those of P too.
    entries = (probabilities.ravel()[columns], columns.astype(narrow), indptr.astype(narrow))
    return sparse.csr_array(entries, (len(probabilities), probabilities.size))


def follow(mdp: FiniteMDP, policy: Any) -> tuple[Matrix, Array]:
    """ΠP, [S,S], and Πr, [S]: the reward process that a policy makes of the MDP."""
    weights = policy_matrix(action_probabilities(mdp, policy))
    return weights @ mdp.transitions, weights @ mdp.rewards.ravel()
