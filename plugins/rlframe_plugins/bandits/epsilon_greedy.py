"""ε-greedy action values (Sutton and Barto, sections 2.2 to 2.6).

Q(a) ← Q(a) + α(r − Q(a)),   where α = 1/N(a) gives the sample average
"""

from rlframe import Agent, Array, Context, UnitSchedule, option
from rlframe.tabular import BanditSpec, Steps, TableAgent, epsilon_greedy

from .averages import average_rewards


class EpsilonGreedy(BanditSpec):
    """Pulls the arm that looks best, and now and then any arm."""

    table_count = 2

    epsilon: UnitSchedule = option(0.1, "The chance of a random arm.")
    lr: UnitSchedule | None = option(None, "The step size α, which follows arms that drift; null averages.")
    initial_value: float = option(0.0, "The first value of every arm; a high one explores.", ge=-1e12, le=1e12)

    def build(self, context: Context) -> Agent:
        return EpsilonGreedyAgent(self, context)


class EpsilonGreedyAgent(TableAgent[EpsilonGreedy]):
    def __init__(self, spec: EpsilonGreedy, context: Context) -> None:
        super().__init__(spec, context, spec.initial_value)
        self.pulls = self.learners.table(context.actions.n)

    def explore(self, state: Array, allowed: Array) -> Array:
        return epsilon_greedy(self.q.take(state, 0), allowed, self.learners.now(self.spec.epsilon), self.rng)

    def learn(self, steps: Steps) -> None:
        average_rewards(self.q, self.pulls, steps, self.learners.now(self.spec.lr))
