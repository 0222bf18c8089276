"""What a deterministic policy adds to its actions while it explores."""

from typing import Any

import numpy as np

from rlframe import Array, Context, NoiseSpec
from rlframe.deep import Noise


class Gaussian(NoiseSpec):
    """A fresh draw at each step."""

    def build(self, agent: Any, context: Context) -> Noise:
        return White()


class OrnsteinUhlenbeck(NoiseSpec):
    """Noise that drifts, and starts each episode at 0. θ is the agent's `noise_decay`.

    x ← (1 − θ)x + σε
    """

    def build(self, agent: Any, context: Context) -> Noise:
        return Drifting(agent.noise_decay, context)


class White(Noise):
    def step(self, white: Array) -> Array:
        return white


class Drifting(Noise):
    def __init__(self, decay: float, context: Context) -> None:
        self.decay = decay
        self.value: Array = np.zeros((context.num_envs, context.actions.size), np.float32)

    def step(self, white: Array) -> Array:
        self.value = (1 - self.decay) * self.value + white
        return self.value

    def restart(self, envs: Array) -> None:
        self.value[envs] = 0
