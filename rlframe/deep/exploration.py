"""Randomness that is laid over the actions of a deterministic policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import Stateful
from rlframe.kernels import kernel
from rlframe.wiring.schedule import Schedule


class Exploration(Stateful):
    """A subclass overrides ``perturb`` or, to see action values, ``choose``. ``step`` counts environment steps."""

    def __init__(self, amount: Schedule, context: Context) -> None:
        self.amount, self.context, self.rng = amount, context, context.generator()

    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        """What to do in place of the policy's ``action`` [N,...]."""
        return action

    def choose(self, values: Array, mask: Array | None, step: int) -> Array:
        """An action from a ``GreedyPolicy``'s values [N,A], which are far below all others where ``mask`` forbids."""
        action = np.empty(len(values), np.int64)
        if _first_best(values, action):  # Ties split evenly.
            action = np.where(values < values.max(1, keepdims=True), -1, self.rng.random(values.shape)).argmax(1)
        return self.perturb(action, mask, step)

    def restart(self, envs: Array) -> None:
        """These envs begin new episodes."""


class EpsilonGreedy(Exploration):
    """With the chance ε, any allowed action. Each env draws for itself."""

    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        uniform, epsilon = self.rng.random(len(action)), self.amount.at(step, self.context.steps)
        if uniform[uniform.argmin()] >= epsilon:
            return action
        return np.where(uniform < epsilon, self.context.actions.random(self.rng, len(action), mask), action)


class Noise(Stateful, ABC):
    """A random process for each env and coordinate of the action."""

    @abstractmethod
    def step(self, white: Array) -> Array:
        """Its next value [N,K], driven by independent Gaussian draws with the agent's ``noise_std``."""

    def restart(self, envs: Array) -> None:
        """These envs begin new episodes."""


class ActionNoise(Exploration):
    """Adds the ``noise`` of a ``DeterministicPolicySpec``, and clips to [−1,1]."""

    def __init__(self, spec: Any, context: Context) -> None:
        super().__init__(spec.noise_std, context)
        self.noise: Noise = spec.noise.build(spec, context)

    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        white = self.amount.at(step, self.context.steps) * self.rng.standard_normal(action.shape, np.float32)
        noisy: Array = (action + self.noise.step(white)).clip(-1, 1)
        return noisy

    def restart(self, envs: Array) -> None:
        self.noise.restart(envs)


@kernel
def _first_best(values: Array, action: Array) -> bool:
    """Fills ``action``, and says whether any row has a tie."""
    tied = False
    for row in range(len(values)):
        action[row] = values[row].argmax()
        for column in range(action[row] + 1, values.shape[1]):
            tied |= values[row, column] == values[row, action[row]]
    return tied
