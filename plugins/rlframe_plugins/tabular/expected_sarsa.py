"""Expected Sarsa (Sutton and Barto, section 6.6).

Q(s,a) ← Q(s,a) + α(r + γ Σ_a' π(a'|s') Q(s',a') − Q(s,a)),   for the ε-greedy π
"""

from rlframe import Agent, Context, Metrics
from rlframe.tabular import ControlAgent, ControlSpec, Steps, one_step


class ExpectedSarsa(ControlSpec):
    """Sarsa without the noise of drawing the next action."""

    def build(self, context: Context) -> Agent:
        return ExpectedSarsaAgent(self, context)


class ExpectedSarsaAgent(ControlAgent[ExpectedSarsa]):
    def learn(self, steps: Steps) -> Metrics:
        return {"td_error": one_step(self.q, steps, self.spec.gamma, self.lr, self.epsilon)}
