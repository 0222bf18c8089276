"""Monte Carlo control (Sutton and Barto, sections 5.4 and 5.7).

Q(s,a) ← Q(s,a) + αW(G − Q(s,a)),   where α = 1/ΣW gives the weighted average

On-policy, W = 1. Off-policy, the target is the greedy policy and W = Π 1/b(a|s) over the later steps,
or 0 once one of them is not greedy. Where an episode is cut off, V(s') stands in for the rest.
"""

import numpy as np

from rlframe import Agent, Array, Context, Metrics, UnitSchedule, kernel, option
from rlframe.replay import Trajectories
from rlframe.tabular import ControlAgent, ControlSpec, Steps, move, pick, step_size


def first_visits(env: Array, key: Array) -> Array:
    """Whether each step is the first of its env with that ``key``, a state or a pair; all [T]."""
    first = np.zeros(len(key), bool)
    first[np.unique(env * (key.max() + 1) + key, return_index=True)[1]] = True
    return first


class MCControl(ControlSpec):
    """Learns action values from the returns of whole episodes."""

    table_count = 2

    lr: UnitSchedule | None = option(  # type: ignore[assignment]
        {"start": 0.1, "end": 0.0}, "The step size α; null averages all returns."
    )
    first_visit: bool = option(True, "Whether a pair counts only once in an episode.")
    off_policy: bool = option(False, "Learns the greedy policy's values, by weighted importance sampling.")
    rollout_steps: int = option(1000, "Cuts a longer episode into pieces, so that endless ones teach too.", ge=1)

    def build(self, context: Context) -> Agent:
        return MCControlAgent(self, context)


class MCControlAgent(ControlAgent[MCControl]):
    def __init__(self, spec: MCControl, context: Context) -> None:
        super().__init__(spec, context)
        if not context.learning:
            return
        self.weights = self.learners.table(context.actions.n)
        self.episodes = Trajectories(context.num_envs)
        self.after = np.zeros(context.num_envs, np.int64)

    def learn(self, steps: Steps) -> Metrics | None:
        step = {"state": steps.state, "action": steps.action, "reward": steps.reward}
        if self.spec.off_policy:
            step["chance"] = self._chance(steps)
        self.after[steps.env] = steps.next_state
        full = self.episodes.add(steps.env, **step) >= self.spec.rollout_steps
        if len(ended := (steps.terminated | steps.truncated | full).nonzero()[0]):
            return self._finish(steps.env[ended], steps.terminated[ended])
        return None

    def truncate(self, envs: Array) -> None:
        if len(envs := envs[self.episodes.lengths[envs] > 0]):
            self._finish(envs, np.zeros(len(envs), bool))

    def why_untrained(self) -> str | None:
        if self.weights.any():
            return None
        return "no episode has ended or reached agent.rollout_steps; lower that or env.num_envs, or raise steps"

    def _chance(self, steps: Steps) -> Array:
        """b(a|s), the probability with which each action was just taken."""
        q = np.where(steps.allowed, self.q[steps.state], -np.inf)
        best = q == q.max(axis=1, keepdims=True)
        greedily = best[np.arange(len(q)), steps.action] / best.sum(axis=1)
        return np.asarray(self.epsilon / steps.allowed.sum(axis=1) + (1 - self.epsilon) * greedily)

    def _finish(self, envs: Array, terminated: Array) -> Metrics:
        spec, held = self.spec, self.episodes.take(envs)
        state, action = held["state"], held["action"]
        later = np.where(terminated, 0.0, self.value(self.after[envs], 0.0 if spec.off_policy else self.epsilon))
        counts = first_visits(held["env"], state * self.q.shape[1] + action) | (not spec.first_visit)
        episodes = state, action, held["reward"], held.get("chance", np.empty(0)), held["left"], counts
        return {"return_error": _learn(self.q, self.weights, self.allowed, episodes, later, spec.gamma, self.lr)}


@kernel
def _learn(
    q: Array, weights: Array, allowed: Array, episodes: tuple[Array, ...], later: Array, gamma: float, lr: float
) -> float:
    """From the last step to the first. ``chance`` is empty on-policy. Returns the mean size of the errors."""
    states, actions, reward, chance, left, counts = episodes
    episode, target, weight, total, updates = len(later), 0.0, 1.0, 0.0, 0
    for t in range(len(states) - 1, -1, -1):
        if left[t] == 0:
            episode, target, weight = episode - 1, later[episode - 1], 1.0
        state, action, target = states[t], actions[t], reward[t] + gamma * target
        if weight and counts[t]:
            weights[state, action] += weight
            total += move(q, state, action, target, step_size(weight, weights[state, action], lr))
            updates += 1
        if weight and len(chance):
            weight = weight / chance[t] if action == pick(q[state], allowed[state], True, 0.0) else 0.0
    return total / max(updates, 1)
