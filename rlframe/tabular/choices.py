"""Choosing among the allowed actions. Each choice uses uniform numbers that the caller drew."""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.kernels import kernel


def greedy(q: Array, allowed: Array) -> Array:
    """The first best action in each row of [n,A]."""
    best: Array = np.where(allowed, q, -np.inf).argmax(axis=1)
    return best


@kernel
def pick(q: Array, allowed: Array, best_only: bool, uniform: float) -> int:
    """One of the allowed actions in [A], or one of the best of them, each equally likely."""
    best, ties = -np.inf, 0
    for a in range(len(q)):
        score = q[a] if best_only else 0.0
        if allowed[a] and score >= best:
            best, ties = score, ties + 1 if score == best else 1
    chosen = int(uniform * ties)
    for a in range(len(q)):
        if allowed[a] and (not best_only or q[a] == best):
            if chosen == 0:
                return a
            chosen -= 1
    return 0


def epsilon_greedy(q: Array, allowed: Array, epsilon: float, rng: np.random.Generator) -> Array:
    """For each row of [n,A], any allowed action with probability ε, else a best one; ties at random."""
    action = np.empty(len(q), np.int64)
    _epsilon_greedy(q, allowed, epsilon, rng.random(2 * len(q)), action)
    return action


@kernel
def _epsilon_greedy(q: Array, allowed: Array, epsilon: float, uniform: Array, action: Array) -> None:
    for i in range(len(q)):
        action[i] = pick(q[i], allowed[i], uniform[2 * i] >= epsilon, uniform[2 * i + 1])


def sample(probabilities: Array, rng: np.random.Generator) -> Array:
    """An action for each row of [n,A]; never one of probability 0."""
    action = np.zeros(len(probabilities), np.int64)
    _sample(probabilities, rng.random(len(action)), action)
    return action


@kernel
def _sample(probabilities: Array, uniform: Array, action: Array) -> None:
    for i in range(len(action)):
        left = uniform[i]
        for a in range(probabilities.shape[1]):
            if probabilities[i, a] > 0 and left >= 0:
                action[i], left = a, left - probabilities[i, a]


@kernel
def expected_value(q: Array, allowed: Array, epsilon: float) -> float:
    """Σ π(a) Q(a) over [A] for the ε-greedy π, so max Q at ε = 0. With no action allowed it is 0."""
    best, total, count = -np.inf, 0.0, 0
    for a in range(len(q)):
        if allowed[a]:
            best, total, count = q[a] if q[a] > best else best, total + q[a], count + 1
    return best + epsilon * (total / count - best) if count else 0.0


@kernel
def max_value(q: Array, allowed: Array) -> float:
    """max Q(a) over the allowed actions in [A], or 0 if there is none."""
    return expected_value(q, allowed, 0.0)


def expected_values(q: Array, allowed: Array, epsilon: float) -> Array:
    """The same for each row of [n,A]."""
    values = np.empty(len(q))
    _expected_values(q, allowed, epsilon, values)
    return values


@kernel
def _expected_values(q: Array, allowed: Array, epsilon: float, values: Array) -> None:
    for i in range(len(q)):
        values[i] = expected_value(q[i], allowed[i], epsilon)
