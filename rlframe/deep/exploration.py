"""Randomness that is laid over the actions of a deterministic policy."""

from abc import ABC, abstractmethod

import numpy as np

from rlframe.interfaces.context import Context
from rlframe.interfaces.off_policy_spec import DeterministicPolicySpec
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import Stateful
from rlframe.wiring.schedule import Schedule


class Exploration(Stateful, ABC):
    def __init__(self, amount: Schedule, context: Context) -> None:
        self.amount, self.context, self.rng = amount, context, context.generator()

    @abstractmethod
    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        """What to do in place of the policy's ``action`` [N,...], after ``step`` environment steps."""

    def restart(self, envs: Array) -> None:
        """These envs begin new episodes."""


class EpsilonGreedy(Exploration):
    """With the chance ε, any allowed action. Each env draws for itself."""

    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        random = self.rng.random(len(action)) < self.amount.at(step, self.context.steps)
        if not np.count_nonzero(random):
            return action
        return np.where(random, self.context.actions.random(self.rng, len(action), mask), action)


class ActionNoise(Exploration):
    """Adds x ← (1 − θ)x + σε, which starts each episode at 0, and clips to [−1,1]. Gaussian noise has θ = 1."""

    def __init__(self, spec: DeterministicPolicySpec, context: Context) -> None:
        super().__init__(spec.noise_std, context)
        self.decay = spec.noise_decay if spec.noise == "ornstein_uhlenbeck" else 1.0
        self.noise = np.zeros((context.num_envs, context.actions.size), np.float32)

    def perturb(self, action: Array, mask: Array | None, step: int) -> Array:
        noise = self.amount.at(step, self.context.steps) * self.rng.standard_normal(action.shape, np.float32)
        if self.decay < 1:
            noise = self.noise = (1 - self.decay) * self.noise + noise
        noisy: Array = (action + noise).clip(-1, 1)
        return noisy

    def restart(self, envs: Array) -> None:
        self.noise[envs] = 0
