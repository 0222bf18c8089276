"""Q-learning (Sutton and Barto, section 6.5).

Q(s,a) ← Q(s,a) + α(r + γ max_a' Q(s',a') − Q(s,a))
"""

from rlframe import Agent, Array, Context, Metrics, kernel
from rlframe.tabular import ControlAgent, ControlSpec, Steps, max_value


class QLearning(ControlSpec):
    """Off-policy temporal-difference control on a table, with ε-greedy exploration."""

    def build(self, context: Context) -> Agent:
        return QLearningAgent(self, context)


class QLearningAgent(ControlAgent[QLearning]):
    def learn(self, steps: Steps) -> Metrics:
        s, a, r, next_s, terminated, _, _, _, allowed = steps
        return {"td_error": q_learning(self.q, s, a, r, next_s, terminated, allowed, self.spec.gamma, self.lr)}


@kernel
def q_learning(
    q: Array, s: Array, a: Array, r: Array, next_s: Array, terminated: Array, allowed: Array, gamma: float, lr: float
) -> float:
    """One update for each step in turn. ``allowed`` are the actions in s'. Returns the mean absolute TD error."""
    total = 0.0
    for i in range(len(s)):
        later = 0.0 if terminated[i] else max_value(q[next_s[i]], allowed[i])
        td_error = r[i] + gamma * later - q[s[i], a[i]]
        q[s[i], a[i]] += lr * td_error
        total += abs(td_error)
    return total / len(s)
