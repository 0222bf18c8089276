"""Two problems of Sutton and Barto's on which a common method goes wrong."""

from statistics import NormalDist

import numpy as np

from rlframe import option
from rlframe.mdp import FiniteMDP, Problem

QUANTILES = 256


class MaximizationBias(Problem):
    """Example 6.7. From state 0, action 1 ends with 0, and action 0 leads to state 1, whose actions end with noise.

    So that the model is finite, the noise takes 256 equally likely quantiles of N(0,1), scaled to variance 1.
    """

    actions: int = option(10, "The actions in the second state.", ge=2, le=1000)
    mean: float = option(-0.1, "What each of them pays on average.", ge=-1e9, le=1e9)

    def model(self) -> FiniteMDP:
        noise = np.array([NormalDist().inv_cdf((k + 0.5) / QUANTILES) for k in range(QUANTILES)])
        rewards = self.mean + noise / noise.std()
        gambles = [(1, action, 2, reward, 1 / QUANTILES) for action in range(self.actions) for reward in rewards]
        return FiniteMDP.from_dynamics([(0, 0, 1, 0, 1), (0, 1, 2, 0, 1), *gambles, (2, 0, 2, 0, 1)], start=0)


class Baird(Problem):
    """Figure 11.1. Action 0 ("dashed") leads to any of the first six states, and 1 ("solid") to the seventh."""

    def model(self) -> FiniteMDP:
        transitions = np.zeros((7, 2, 7))
        transitions[:, 0, :6], transitions[:, 1, 6] = 1 / 6, 1
        return FiniteMDP(transitions, np.zeros(7))


maximization_bias, baird = MaximizationBias.make, Baird.make
