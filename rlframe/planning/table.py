"""A FiniteMDP as a model."""

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.model import Model, Outcome
from rlframe.interfaces.records import Array
from rlframe.kernels import kernel
from rlframe.mdp import FiniteMDP
from rlframe.mdp.sampling import Dynamics, Sampler
from rlframe.planning.masks import MaskedMDP
from rlframe.spaces import Observations

RANDOM_DRAWS = 8
"""The ``draws`` of an exact model with random outcomes."""


class Table(Model):
    """Its states are the MDP's indices, [B]. Observations are the same, or one-hot."""

    transient = ("mdp", "observations", "sampler", "masked", "draws")
    state_size = 1

    def __init__(self, mdp: FiniteMDP, observations: Observations) -> None:
        self.mdp, self.observations = mdp, observations
        self.sampler = Sampler(mdp.listed if isinstance(mdp, MaskedMDP) else mdp)  # A caller's mask may allow more.
        self.masked = not mdp.allowed.all()
        self.draws = 1 if np.diff(mdp.outcomes[0].indptr).max() == 1 else RANDOM_DRAWS

    def start(self, obs: Array, mask: Array | None) -> tuple[Array, Array | None]:
        state = obs if self.observations.form == "index" else obs.argmax(axis=1)
        if self.masked:
            mask = self.mdp.allowed[state] if mask is None else mask & self.sampler.mdp.allowed[state]
            if not (some := mask.any(axis=1)).all():
                raise InputError(f"in state {state[some.argmin()]} the mask allows no action that the model does")
        return state, mask

    def observation(self, state: Array) -> Array:
        if self.observations.form == "index":
            return state
        return np.asarray(state[:, None] == np.arange(self.observations.size), self.observations.dtype)

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        after, reward, terminated = self.sampler.step(state, action, rng.random(len(state)))
        return Outcome(after, reward, terminated.astype(np.float64), self.allowed(after))

    def allowed(self, state: Array) -> Array | None:
        return self.mdp.allowed[state] if self.masked else None

    def random_returns(self, state: Array, steps: int, gamma: float, rng: np.random.Generator) -> Array:
        dynamics = (*self.sampler.dynamics[:-1], self.mdp.allowed)
        return _random_returns(dynamics, state, gamma, rng.random((len(state), steps, 2)))


@kernel
def draw(dynamics: Dynamics, state: int, action: int, uniform: float) -> tuple[int, float, bool]:
    """One step, for other kernels: the next state, the reward, and whether the episode ends."""
    offsets, successors, cumulative, by_pair, by_entry, terminal, allowed = dynamics
    row = state * allowed.shape[1] + action
    entry = offsets[row] + np.searchsorted(cumulative[offsets[row] : offsets[row + 1]], uniform, side="right")
    return successors[entry], by_entry[entry] if len(by_entry) else by_pair[state, action], terminal[successors[entry]]


@kernel
def _random_returns(dynamics: Dynamics, starts: Array, gamma: float, uniform: Array) -> Array:
    allowed, totals = dynamics[-1], np.zeros(len(starts))
    for row, state in enumerate(starts):
        for time in range(uniform.shape[1]):
            action, skipped = 0, int(uniform[row, time, 0] * allowed[state].sum())
            while skipped or not allowed[state, action]:
                action, skipped = action + 1, skipped - allowed[state, action]
            state, reward, ended = draw(dynamics, state, action, uniform[row, time, 1])
            totals[row] += gamma**time * reward
            if ended:
                break
    return totals
