from typing import Literal

from rlframe import Agent, Context, ExplorationSpec, QNetworkSpec, option


class DQN(QNetworkSpec):
    """Deep Q-learning (Mnih et al., 2015), with double and dueling as options."""

    replayable = True

    exploration: ExplorationSpec = option("epsilon_greedy", "How it chooses while it explores.")
    loss: Literal["huber", "squared"] = option("huber", "huber grows linearly beyond an error of 1.")

    def build(self, context: Context) -> Agent:
        from .dqn import DQNAgent

        return DQNAgent(self, context)
