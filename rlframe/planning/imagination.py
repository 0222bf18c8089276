"""Rollouts in a model."""

from collections.abc import Callable

import numpy as np

from rlframe.interfaces.model import Model, Outcome
from rlframe.interfaces.records import Array
from rlframe.planning.compiled_model import CompiledModel
from rlframe.planning.table import Table
from rlframe.replay import Examples as Examples  # For a learned model's data.
from rlframe.spaces import Actions


class Imagination:
    """B rollouts that step together. Each is worth ``total + discount · V(state)``."""

    def __init__(self, model: Model, state: Array, mask: Array | None, gamma: float, rng: np.random.Generator) -> None:
        self.model, self.state, self.mask, self.gamma, self.rng = model, state, mask, gamma, rng
        self.total = np.zeros(len(state))
        """The discounted sum of the rewards so far."""
        self.discount = np.ones(len(state))
        """γ^t, times the chance that the episode still goes on."""

    def step(self, action: Array) -> Outcome:
        state, reward, ending, mask = outcome = self.model.step(self.state, action, self.rng)
        self.total += self.discount * reward
        self.discount *= self.gamma * (1 - ending)
        if (over := ending == 1).any():  # These wait where they were, since no model need know a step past the end.
            state[over] = self.state[over]
            if mask is not None:
                mask[over] = True if self.mask is None else self.mask[over]
        self.state, self.mask = state, mask
        return outcome

    def follow(self, plans: Array, allowed: Callable[[Array, Array | None], Array] = lambda action, _: action) -> None:
        """Take the actions [B,T,...] in turn. ``allowed`` may replace those that a step's mask forbids."""
        if isinstance(self.model, CompiledModel):
            self.model.follow(state := self.state.copy(), plans, float(self.gamma), self.total, self.discount, self.rng)
            over = self.discount == 0
            state[over] = self.state[over]
            self.state, self.mask = state, None
        else:
            for time in range(plans.shape[1]):
                self.step(allowed(plans[:, time].copy(), self.mask))


def random_returns(
    model: Model, actions: Actions, state: Array, mask: Array | None, steps: int, gamma: float, rng: np.random.Generator
) -> Array:
    """From each state, the discounted return of up to ``steps`` uniform random actions."""
    if isinstance(model, Table) or (isinstance(model, CompiledModel) and not actions.continuous):
        return model.random_returns(state, steps, gamma, rng)
    rollouts = Imagination(model, state, mask, gamma, rng)
    for _ in range(steps):
        rollouts.step(actions.random(rng, len(state), rollouts.mask))
        if not rollouts.discount.any():
            break
    return rollouts.total
