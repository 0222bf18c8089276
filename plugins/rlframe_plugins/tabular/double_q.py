"""Double Q-learning (Sutton and Barto, section 6.7). A coin says which of two tables is Q₁ in each update.

Q₁(s,a) ← Q₁(s,a) + α(r + γ Q₂(s', argmax_a' Q₁(s',a')) − Q₁(s,a))
"""

import numpy as np

from rlframe import Agent, Array, Context, Metrics, kernel, option
from rlframe.tabular import ControlAgent, ControlSpec, Steps, move, pick


class DoubleQ(ControlSpec):
    """Q-learning without its maximisation bias: one table chooses the next action, the other values it."""

    table_count = 3

    # Each table gets half of the updates, so it needs larger steps and more exploration than Q-learning.
    lr = option({"start": 0.6, "end": 0.0})
    epsilon = option({"start": 1.0, "end": 0.4})

    def build(self, context: Context) -> Agent:
        return DoubleQAgent(self, context)


class DoubleQAgent(ControlAgent[DoubleQ]):
    """Acts on ``q``, the mean of the two tables."""

    def __init__(self, spec: DoubleQ, context: Context) -> None:
        super().__init__(spec, context)
        if context.learning:
            self.tables = np.stack([self.q, self.q])

    def learn(self, steps: Steps) -> Metrics:
        uniform = self.rng.random((len(steps.state), 2))
        return {"td_error": _learn(self.q, self.tables, steps, self.spec.gamma, self.lr, uniform)}


@kernel
def _learn(q: Array, tables: Array, steps: Steps, gamma: float, lr: float, uniform: Array) -> float:
    total = 0.0
    for i in range(len(steps.state)):
        state, action, after, coin = steps.state[i], steps.action[i], steps.next_state[i], int(2 * uniform[i, 0])
        goes_on = not steps.terminated[i]
        best = pick(tables[coin, after], steps.next_allowed[i], goes_on, uniform[i, 1])
        later = tables[1 - coin, after, best] if goes_on and steps.next_allowed[i, best] else 0.0
        total += move(tables[coin], state, action, steps.reward[i] + gamma * later, lr)
        q[state, action] = (tables[0, state, action] + tables[1, state, action]) / 2
    return total / len(steps.state)
