"""Seeded models of any size, for tests and benchmarks."""

from fractions import Fraction

import gymnasium
import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from rlframe import FiniteMDP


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
    return DiscreteDP(mdp.rewards.ravel()[rows], mdp.transitions[rows], gamma, *np.divmod(rows, mdp.num_actions))


def textbook(name, **kwargs):
    """The model of a registered problem."""
    return gymnasium.make(f"rlframe_plugins.envs:rlframe/{name}-v0", **kwargs).unwrapped.model


def toy_text(name, **kwargs):
    return FiniteMDP.from_env(gymnasium.make(name, **kwargs))


def two_states():
    return FiniteMDP([[[0.8, 0.2], [0.1, 0.9]], [[0.5, 0.5], [0.3, 0.7]]], [[1, 0], [-1, 2]], start=0)


@st.composite
def small_mdps(draw, most_states=7, episodic=False):
    """Models with ties, masks, cycles and several recurrent classes. Probabilities are exact in binary.

    In an episodic one, state 0 is terminal, action 0 may lead there, and only ending can pay.
    """
    states, actions = draw(st.integers(1 + episodic, most_states)), draw(st.integers(1, 3))
    rng, branches = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from([1, 2, 8]))
    transitions = np.eye(states)[rng.integers(states, size=(states, actions, branches))].mean(axis=2)
    rewards = rng.integers(-2, 3, (states, actions)) if draw(st.booleans()) else rng.normal(size=(states, actions))
    allowed = rng.random((states, actions)) < draw(st.sampled_from([0.6, 1]))
    allowed[np.arange(states), 0 if episodic else rng.integers(actions, size=states)] = True
    if draw(st.booleans()):
        transitions[:, -1], rewards[:, -1] = transitions[:, 0], rewards[:, 0]
    if episodic:
        transitions[1:, 0] = (transitions[1:, 0] + np.eye(states)[:-1]) / 2
        transitions[0], rewards[0] = np.eye(states)[0], 0
        rewards = np.where(transitions[:, :, 0] > 0, rewards, np.minimum(rewards, 0))
    return FiniteMDP(transitions, rewards, allowed=allowed, start=draw(st.sampled_from([None, states - 1])))


def exact_optimum(mdp, gamma):
    """V* and Q* as Fractions, by policy iteration in rational arithmetic."""
    rational = np.vectorize(Fraction, otypes=[object])
    states, actions = mdp.allowed.shape
    ahead = Fraction(gamma) * rational(mdp.transitions.toarray()).reshape(states, actions, states)
    rewards, each, policy = rational(mdp.rewards), np.arange(states), mdp.allowed.argmax(axis=1)
    while True:
        system = np.column_stack([rational(np.eye(states)) - ahead[each, policy], rewards[each, policy]])
        for pivot in each:
            system[pivot] /= system[pivot, pivot]
            system[each != pivot] -= np.outer(system[each != pivot, pivot], system[pivot])
        v = system[:, -1]
        q = np.where(mdp.allowed, rewards + ahead @ v, -np.inf)
        if not (better := q.max(axis=1) > v).any():
            return v, q
        policy = np.where(better, q.argmax(axis=1), policy)
