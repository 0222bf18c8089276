"""Draws starts, outcomes and observations from a model."""

from functools import cached_property

import numpy as np

from rlframe.arrays import Array
from rlframe.kernels import kernel
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.pomdp import POMDP

Dynamics = tuple[Array, Array, Array, Array, Array, Array, Array]
"""Row offsets, successors, cumulative probabilities, rewards by pair and by entry, terminal, allowed."""


class Sampler:
    """A model, as cumulative tables that turn uniform numbers into draws."""

    def __init__(self, model: FiniteMDP | POMDP) -> None:
        self.model = model
        self.mdp = mdp = model.mdp if isinstance(model, POMDP) else model
        rows, paid = mdp.outcomes
        by_entry = np.empty(0) if paid is None else paid
        cumulative = _accumulate(rows.indptr, rows.data)
        self.dynamics = (
            rows.indptr,
            rows.indices,
            cumulative,
            mdp.rewards,
            by_entry,
            mdp.terminal,
            mdp.allowed,
        )
        self.emissions = _cumulative(model.emissions) if isinstance(model, POMDP) else None
        self.observations = model.num_observations + 1 if isinstance(model, POMDP) else mdp.num_states
        """The size of the observation space. A POMDP's last observation means that none was made yet."""

    @cached_property
    def starts(self) -> tuple[Array, Array]:
        """The possible first states, and their cumulative probabilities. A planner needs none."""
        states = np.flatnonzero(self.mdp.start)
        return states, _cumulative(self.mdp.start[states])

    def start(self, uniform: Array) -> Array:
        states, cumulative = self.starts
        return np.asarray(states[cumulative.searchsorted(uniform, "right")])

    def step(self, state: Array, action: Array, uniform: Array) -> tuple[Array, Array, Array]:
        """For each row: the next state, the reward, and whether the episode ends."""
        after, reward, terminated = np.empty_like(state), np.empty(len(state)), np.empty(len(state), bool)
        if (row := _draw(self.dynamics, state, action, uniform, after, reward, terminated)) < 0:
            return after, reward, terminated
        if state[row] < 0:
            raise RuntimeError("call reset before step")
        options = np.flatnonzero(self.mdp.allowed[state[row]]).tolist()
        raise ValueError(f"action {action[row]} is not allowed in state {state[row]}; choose from {options!s:.200}")

    def first_observation(self, state: Array) -> Array:
        return state.copy() if self.emissions is None else np.full_like(state, self.observations - 1)

    def observe(self, action: Array | int, state: Array | int, uniform: Array | float) -> Array:
        assert self.emissions is not None
        return np.asarray((self.emissions[action, state] <= np.asarray(uniform)[..., None]).sum(axis=-1))


def _cumulative(probabilities: Array) -> Array:
    total = np.cumsum(probabilities, axis=-1)
    return np.asarray(total / total[..., -1:])  # Ends in exactly 1, so that every draw lands.


@kernel
def _accumulate(indptr: Array, probability: Array) -> Array:
    cumulative = np.empty_like(probability)
    for row in range(len(indptr) - 1):
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += probability[k]
            cumulative[k] = total
        for k in range(indptr[row], indptr[row + 1]):
            cumulative[k] = cumulative[k] / total if total else 1.0
    return cumulative


@kernel
def _draw(
    dynamics: Dynamics, state: Array, action: Array, uniform: Array, after: Array, reward: Array, terminated: Array
) -> int:
    """Returns the first row whose action is not allowed, or −1."""
    indptr, successor, cumulative, by_pair, by_entry, terminal, allowed = dynamics
    states, actions = allowed.shape
    for i in range(len(state)):
        s, a = state[i], action[i]
        if not (0 <= a < actions and 0 <= s < states and allowed[s, a]):
            return i
        low, high = np.int64(indptr[s * actions + a]), indptr[s * actions + a + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cumulative[middle] <= uniform[i] else (low, middle)
        after[i], terminated[i] = successor[low], terminal[successor[low]]
        reward[i] = by_entry[low] if len(by_entry) else by_pair[s, a]
    return -1
