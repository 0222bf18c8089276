"""Thompson sampling: draw a mean for each arm from its posterior, and pull the arm with the best draw.

With n pulls, of which the prior counts as n₀, and Q the mean of their rewards, the posterior is
N(Q, σ²/n) for Gaussian rewards and Beta(nQ, n(1 − Q)) for Bernoulli rewards.
"""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlframe import Agent, Array, Context, InputError, RunError, option
from rlframe.tabular import AVERAGE, BanditSpec, Steps, TableAgent, epsilon_greedy, greedy

from .averages import average_rewards


class Thompson(BanditSpec):
    """Pulls each arm with the probability that it is the best."""

    table_count = 2

    rewards: Literal["gaussian", "bernoulli"] = option("gaussian", "The model; bernoulli takes rewards in [0,1].")
    noise: float = option(1.0, "The standard deviation σ of Gaussian rewards.", gt=0, le=1e12)
    prior_mean: float | None = option(
        None, "The mean of the prior; null is 0, or 0.5 for bernoulli.", ge=-1e12, le=1e12
    )
    prior_pulls: float | None = option(
        None, "The pulls n₀ that the prior is worth; null is 1, or 2 for bernoulli.", ge=1e-9, le=1e12
    )

    @model_validator(mode="after")
    def _prior_is_a_probability(self) -> Self:
        if self.rewards == "bernoulli" and self.prior_mean is not None and not 0 < self.prior_mean < 1:
            raise InputError(("prior_mean", f"should lie between 0 and 1 for bernoulli, but is {self.prior_mean:g}"))
        return self

    def build(self, context: Context) -> Agent:
        return ThompsonAgent(self, context)


class ThompsonAgent(TableAgent[Thompson]):
    policy_attributes = (*TableAgent.policy_attributes, "pulls")

    def __init__(self, spec: Thompson, context: Context) -> None:
        mean, pulls = (0.5, 2.0) if spec.rewards == "bernoulli" else (0.0, 1.0)
        super().__init__(spec, context, spec.prior_mean or mean)
        self.pulls = self.learners.table(context.actions.n, fill=spec.prior_pulls or pulls)

    def explore(self, state: Array, allowed: Array) -> Array:
        mean, pulls = self.q.take(state, 0), self.pulls.take(state, 0)
        if self.spec.rewards == "bernoulli":
            wins, losses = np.maximum([pulls * mean, pulls * (1 - mean)], 1e-300)  # Rounding can reach 0.
            return epsilon_greedy(self.rng.beta(wins, losses, mean.shape), allowed, 0.0, self.rng)  # Draws can tie.
        return greedy(mean + self.spec.noise / np.sqrt(pulls) * self.rng.standard_normal(mean.shape), allowed)

    def learn(self, steps: Steps) -> None:
        if self.spec.rewards == "bernoulli" and (outside := (steps.reward < 0) | (steps.reward > 1)).any():
            paid = steps.reward[outside][0]
            raise RunError(f"agent.rewards=bernoulli takes rewards in [0,1], but the env paid {paid:g}; use gaussian")
        average_rewards(self.q, self.pulls, steps, AVERAGE)
