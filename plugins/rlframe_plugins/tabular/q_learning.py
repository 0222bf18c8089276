"""Q-learning (Watkins and Dayan, 1992).

Q(s,a) ← Q(s,a) + α(r + γ max_a' Q(s',a') − Q(s,a))
"""

import numpy as np

from rlframe import Agent, AgentSpec, Array, Context, Metrics, Transition, UnitSchedule, kernel, option


class QLearning(AgentSpec):
    """Off-policy temporal-difference control on a table, with ε-greedy exploration."""

    observations = "index"

    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: UnitSchedule = option({"start": 0.5, "end": 0.01}, "The step size α.")
    epsilon: UnitSchedule = option({"start": 1.0, "end": 0.05, "fraction": 0.5}, "The chance of a random action.")
    initial_value: float = option(0.0, "The first value of every action; a high one explores.")

    def build(self, context: Context) -> Agent:
        return QLearningAgent(self, context)


class QLearningAgent(Agent):
    policy_attributes = ("q", "allowed")

    def __init__(self, spec: QLearning, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        self.q = np.full((context.observations.states, context.actions.n), spec.initial_value)
        self.allowed = np.ones(self.q.shape, bool)
        """The mask last seen in each state, so that the saved policy needs none."""
        self.steps = 0

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        allowed = self.allowed[obs] if mask is None else mask
        if not explore:
            greedy: Array = np.where(allowed, self.q[obs], -np.inf).argmax(axis=1)
            return greedy
        epsilon = self.spec.epsilon.at(self.steps, self.context.steps)
        return _epsilon_greedy(self.q, obs, allowed, epsilon, self.rng.random((len(obs), 2)))

    def observe(self, transition: Transition) -> Metrics:
        t, lr = transition, self.spec.lr.at(self.steps, self.context.steps)
        if t.mask is not None:
            self.allowed[t.obs], self.allowed[t.next_obs] = t.mask, t.next_mask
        self.steps += len(t)
        error = _learn(self.q, self.allowed, t.obs, t.action, t.reward, t.next_obs, t.terminated, self.spec.gamma, lr)
        return {"td_error": error}


@kernel
def _epsilon_greedy(q: Array, obs: Array, allowed: Array, epsilon: float, uniform: Array) -> Array:
    """Ties are broken at random."""
    action = np.empty(len(obs), np.int64)
    for row in range(len(obs)):
        greedy, best, ties, draw = uniform[row, 0] >= epsilon, -np.inf, 0, uniform[row, 1]
        action[row] = 0
        for a in range(q.shape[1]):
            score = q[obs[row], a] if greedy else 0.0
            if allowed[row, a] and score >= best:
                best, ties = score, ties + 1 if score == best else 1
        chosen = int(draw * ties)
        for a in range(q.shape[1]):
            if allowed[row, a] and (not greedy or q[obs[row], a] == best):
                action[row] = a if chosen == 0 else action[row]
                chosen -= 1
    return action


@kernel
def _learn(
    q: Array,
    allowed: Array,
    obs: Array,
    action: Array,
    reward: Array,
    next_obs: Array,
    terminated: Array,
    gamma: float,
    lr: float,
) -> float:
    """Row by row, so that two envs in one state both count. Returns the mean size of the errors."""
    total = 0.0
    for row in range(len(obs)):
        best = -np.inf
        for a in range(q.shape[1]):
            best = max(best, q[next_obs[row], a]) if allowed[next_obs[row], a] else best
        target = reward[row] + (0.0 if terminated[row] or best == -np.inf else gamma * best)
        error = target - q[obs[row], action[row]]
        q[obs[row], action[row]] += lr * error
        total += abs(error)
    return total / len(obs)
