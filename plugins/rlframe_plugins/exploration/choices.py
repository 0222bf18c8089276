"""How an agent with action values explores."""

import logging
from typing import Any

import numpy as np

from rlframe import Array, Context, ExplorationSpec, Schedule, deep, option


class EpsilonGreedy(ExplorationSpec):
    """With the chance of the agent's `epsilon`, any allowed action; otherwise a best one."""

    def build(self, agent: Any, context: Context) -> deep.Exploration:
        return deep.EpsilonGreedy(agent.epsilon, context)


class Boltzmann(ExplorationSpec):
    """Each allowed action with a chance in proportion to exp(Q / temperature). The agent's `epsilon` plays no part."""

    temperature: Schedule = option({"start": 1, "end": 0.05, "fraction": 0.2}, "In units of the values; 0 is greedy.")

    def build(self, agent: Any, context: Context) -> deep.Exploration:
        if context.learning and agent.epsilon != agent.default_of("epsilon"):
            logging.getLogger("rlframe").warning("agent.epsilon plays no part under agent.exploration=boltzmann")
        return Softmax(self.temperature, context)


class Softmax(deep.Exploration):
    def choose(self, values: Array, mask: Array | None, step: int) -> Array:
        """The best action after Gumbel noise has that distribution."""
        noise = self.amount.at(step, self.context.steps) * self.rng.gumbel(size=values.shape)
        return super().choose(np.asarray(values + noise), mask, step)
