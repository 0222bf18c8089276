"""Expected Sarsa (Sutton and Barto, section 6.6).

Q(s,a) ← Q(s,a) + α(r + γ Σ_a' π(a'|s') Q(s',a') − Q(s,a)),   for the ε-greedy π
"""

from rlframe import Agent, Array, Context, Metrics, kernel
from rlframe.tabular import ControlAgent, ControlSpec, Steps, expected_value


class ExpectedSarsa(ControlSpec):
    """Sarsa without the noise of drawing the next action."""

    def build(self, context: Context) -> Agent:
        return ExpectedSarsaAgent(self, context)


class ExpectedSarsaAgent(ControlAgent[ExpectedSarsa]):
    def learn(self, steps: Steps) -> Metrics:
        s, a, r, next_s, terminated, _, _, _, allowed = steps
        rates = self.spec.gamma, self.lr, self.epsilon
        return {"td_error": expected_sarsa(self.q, s, a, r, next_s, terminated, allowed, *rates)}


@kernel
def expected_sarsa(
    q: Array,
    s: Array,
    a: Array,
    r: Array,
    next_s: Array,
    terminated: Array,
    allowed: Array,
    gamma: float,
    lr: float,
    epsilon: float,
) -> float:
    """One update for each step in turn. ``allowed`` are the actions in s'. Returns the mean absolute TD error."""
    total = 0.0
    for i in range(len(s)):
        later = 0.0 if terminated[i] else expected_value(q[next_s[i]], allowed[i], epsilon)
        td_error = r[i] + gamma * later - q[s[i], a[i]]
        q[s[i], a[i]] += lr * td_error
        total += abs(td_error)
    return total / len(s)
