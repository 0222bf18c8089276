"""Q-learning (Sutton and Barto, section 6.5).

Q(s,a) ← Q(s,a) + α(r + γ max_a' Q(s',a') − Q(s,a))
"""

from rlframe import Agent, Context, Metrics
from rlframe.tabular import ControlAgent, ControlSpec, Steps, one_step


class QLearning(ControlSpec):
    """Off-policy temporal-difference control on a table, with ε-greedy exploration."""

    def build(self, context: Context) -> Agent:
        return QLearningAgent(self, context)


class QLearningAgent(ControlAgent[QLearning]):
    def learn(self, steps: Steps) -> Metrics:
        return {"td_error": one_step(self.q, steps, self.spec.gamma, self.lr, 0.0)}
