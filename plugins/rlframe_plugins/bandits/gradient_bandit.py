"""Gradient ascent on the expected reward (Sutton and Barto, section 2.8).

π = softmax H,   H(a) ← H(a) + α(r − r̄)(1[a = A] − π(a)),   where r̄ is the mean of the earlier rewards
"""

import numpy as np

from rlframe import Agent, Array, Context, Schedule, kernel, option
from rlframe.tabular import BanditSpec, Steps, TableAgent, sample


class GradientBandit(BanditSpec):
    """Learns a preference for each arm, and draws arms from their softmax."""

    lr: Schedule = option(0.1, "The step size α.")
    baseline: bool = option(True, "Whether rewards count against their mean so far.")

    def build(self, context: Context) -> Agent:
        return GradientBanditAgent(self, context)


class GradientBanditAgent(TableAgent[GradientBandit]):
    """Its table ``q`` holds the preferences H."""

    def __init__(self, spec: GradientBandit, context: Context) -> None:
        super().__init__(spec, context)
        self.mean_reward, self.pulls = self.learners.table(), self.learners.table()

    def policy(self, state: Array, allowed: Array) -> Array:
        weights = self.q.take(state, 0)
        _shift(weights, allowed)
        np.exp(weights, out=weights)
        weights /= weights @ np.ones((weights.shape[1], 1))  # Several times faster than summing short rows.
        return weights

    def explore(self, state: Array, allowed: Array) -> Array:
        return sample(self.policy(state, allowed), self.rng)

    def learn(self, steps: Steps) -> None:
        # Every row's gradient is taken at the policy that drew its arm, so that none is biased.
        policy, lr = self.policy(steps.state, steps.allowed), self.learners.now(self.spec.lr)
        _ascend(self.q, self.mean_reward, self.pulls, steps, policy, lr, self.spec.baseline)


@kernel
def _shift(preferences: Array, allowed: Array) -> None:
    """Put the greatest allowed preference of each row at 0, and forbidden ones at −∞."""
    for i in range(len(preferences)):
        top = -np.inf
        for arm in range(preferences.shape[1]):
            top = max(top, preferences[i, arm]) if allowed[i, arm] else top
        for arm in range(preferences.shape[1]):
            preferences[i, arm] = preferences[i, arm] - top if allowed[i, arm] else -np.inf


@kernel
def _ascend(h: Array, mean: Array, pulls: Array, steps: Steps, policy: Array, lr: float, baseline: bool) -> None:
    for i in range(len(steps.state)):
        state, reward = steps.state[i], steps.reward[i]
        surprise = reward - (mean[state] if pulls[state] else reward)
        for arm in range(h.shape[1]):
            h[state, arm] += lr * (surprise if baseline else reward) * ((arm == steps.action[i]) - policy[i, arm])
        pulls[state] += 1
        mean[state] += (reward - mean[state]) / pulls[state]
