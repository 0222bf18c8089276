"""Seeded models of any size, for tests and benchmarks."""

import numpy as np
from scipy import sparse


def random_arrays(states, actions=5, successors=20, seed=0):
    """Transitions [S*A,S] and rewards [S,A], built without temporaries of the model's size."""
    rng, rows = np.random.default_rng(seed), states * actions
    probability = rng.random((rows, successors))
    probability /= probability.sum(axis=1, keepdims=True)
    successor = rng.integers(states, size=rows * successors, dtype=np.int32)
    indptr = np.arange(0, rows * successors + 1, successors, dtype=np.int32)
    transitions = sparse.csr_array((probability.ravel(), successor, indptr), (rows, states))
    transitions.sum_duplicates()
    return transitions, rng.random((states, actions))


def slippery_grid_arrays(side, reward_cells=50, slip=0.2, seed=0):
    """Four moves, each of which goes to either side with probability slip/2. Some cells pay up to 1."""
    rng, states = np.random.default_rng(seed), side * side
    row, column = np.divmod(np.arange(states, dtype=np.int32), side)
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    to = np.stack([(row + y).clip(0, side - 1) * side + (column + x).clip(0, side - 1) for y, x in moves], 1)
    successor = np.stack([to, np.roll(to, 1, axis=1), np.roll(to, -1, axis=1)], axis=2).ravel()
    probability = np.tile([1 - slip, slip / 2, slip / 2], 4 * states)
    indptr = np.arange(0, len(successor) + 1, 3, dtype=np.int32)
    transitions = sparse.csr_array((probability, successor, indptr), (4 * states, states))
    transitions.sum_duplicates()
    rewards = np.zeros((states, 4))
    rewards[rng.choice(states, reward_cells, replace=False)] = rng.random((reward_cells, 1))
    return transitions, rewards


def quantecon_model(mdp, gamma):
    from quantecon.markov import DiscreteDP

    rows = np.flatnonzero(mdp.allowed)
    return DiscreteDP(
        mdp.rewards.ravel()[rows], mdp.transitions[rows], gamma, *np.divmod(rows, mdp.num_actions)
    )
