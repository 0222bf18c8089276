"""Draws starts, outcomes and observations from a model."""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.kernels import kernel
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.pomdp import POMDP

Dynamics = tuple[Array, Array, Array, Array, Array, Array, Array]
"""Row offsets, successors, cumulative probabilities, rewards by pair and by entry, terminal, allowed."""

NOT_ALLOWED = -1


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
        self.starts = np.flatnonzero(mdp.start)
        self.start_cumulative = _cumulative(mdp.start[self.starts])
        self.emissions = _cumulative(model.emissions) if isinstance(model, POMDP) else None
        self.observations = model.num_observations + 1 if isinstance(model, POMDP) else mdp.num_states
        """The size of the observation space. A POMDP's last observation means that none was made yet."""

    def start(self, uniform: Array) -> Array:
        return np.asarray(self.starts[np.searchsorted(self.start_cumulative, uniform, side="right")])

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
def draw(dynamics: Dynamics, state: int, action: int, uniform: float) -> tuple[int, float, bool]:
    """The next state (or NOT_ALLOWED), the reward, and whether the episode ends."""
    indptr, successor, cumulative, by_pair, by_entry, terminal, allowed = dynamics
    if not (0 <= action < allowed.shape[1] and 0 <= state < len(allowed) and allowed[state, action]):
        return NOT_ALLOWED, 0.0, False
    row = state * allowed.shape[1] + action
    low, high = int(indptr[row]), indptr[row + 1] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] <= uniform else (low, middle)
    return (
        successor[low],
        by_entry[low] if len(by_entry) else by_pair[state, action],
        terminal[successor[low]],
    )


@kernel
def draw_each(
    dynamics: Dynamics,
    state: Array,
    action: Array,
    uniform: Array,
    elapsed: Array,
    limit: int,
    out: tuple[Array, ...],
) -> int:
    """Step every env into ``out``. Returns how many episodes ended, or NOT_ALLOWED with nothing changed."""
    after, reward, terminated, truncated = out
    for i in range(len(state)):
        after[i], reward[i], terminated[i] = draw(dynamics, state[i], action[i], uniform[i])
        if after[i] == NOT_ALLOWED:
            return NOT_ALLOWED
    ended = 0
    for i in range(len(state)):
        truncated[i] = elapsed[i] + 1 >= limit
        over = terminated[i] or truncated[i]
        state[i], elapsed[i], ended = after[i], 0 if over else elapsed[i] + 1, ended + over
    return ended
