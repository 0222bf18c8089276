"""Upper confidence bounds (Sutton and Barto, section 2.7).

A_t = argmax_a Q(a) + c √(ln t / N(a)),   with untried arms first
"""

import math

from rlframe import Agent, Array, Context, UnitSchedule, kernel, option
from rlframe.tabular import BanditSpec, Steps, TableAgent, epsilon_greedy

from .averages import average_rewards


class UCB(BanditSpec):
    """Pulls the arm that could plausibly be best."""

    table_count = 2

    c: float = option(1.0, "The weight of uncertainty, in units of reward.", ge=0, le=1e12)
    lr: UnitSchedule | None = option(None, "The step size α; null averages.")

    def build(self, context: Context) -> Agent:
        return UCBAgent(self, context)


class UCBAgent(TableAgent[UCB]):
    policy_attributes = (*TableAgent.policy_attributes, "pulls")

    def __init__(self, spec: UCB, context: Context) -> None:
        super().__init__(spec, context)
        self.pulls = self.learners.table(context.actions.n)

    def explore(self, state: Array, allowed: Array) -> Array:
        bounds = self.q.take(state, 0)
        _add_uncertainty(bounds, self.pulls, state, self.spec.c)
        return epsilon_greedy(bounds, allowed, 0.0, self.rng)

    def learn(self, steps: Steps) -> None:
        average_rewards(self.q, self.pulls, steps, self.learners.now(self.spec.lr))


@kernel
def _add_uncertainty(bounds: Array, pulls: Array, state: Array, c: float) -> None:
    for i in range(len(state)):
        t = 1.0
        for arm in range(pulls.shape[1]):
            t += pulls[state[i], arm]
        log_t = math.log(t)
        for arm in range(pulls.shape[1]):
            n = pulls[state[i], arm]
            bounds[i, arm] += c * math.sqrt(log_t / n) if n else math.inf
