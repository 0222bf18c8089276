"""Semi-gradient Sarsa(λ) (Sutton and Barto, sections 10.1 and 12.7).

q(s,a) = w_a · x(s),   δ = r + γ q(s',a') − q(s,a),   z ← γλz + x(s,a),   w ← w + αδz
"""

from collections.abc import Iterable

import numpy as np

from rlframe import Agent, Array, Context, MemoryNeed, Metrics, Transition, UnitSchedule, option
from rlframe.tabular import (
    Active,
    Features,
    FeatureSpec,
    Learners,
    epsilon_greedy,
    expected_values,
    greedy,
)

from .traces import SarsaLambda, TraceSpec


class LinearSarsa(TraceSpec):
    """On-policy control with action values that are linear in features, and eligibility traces."""

    observations = "either"

    features: FeatureSpec | None = option(
        None, "The features x(s); null is one_hot for finite observations, and else tiles."
    )
    lam = option(0.5)
    lr: UnitSchedule = option({"start": 0.2, "end": 0.0}, "The step size α, times the number of tilings.")

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        size = Features.of(self.features, context.observations).size
        return [self.tables_need(context, size, 8 * context.actions.n, "features")]

    def build(self, context: Context) -> Agent:
        return LinearSarsaAgent(self, context)


class LinearSarsaAgent(Agent):
    policy_attributes = ("weights", "allowed", "learners")

    def __init__(self, spec: LinearSarsa, context: Context) -> None:
        observations, actions, envs = context.observations, context.actions.n, context.num_envs
        self.spec, self.rng = spec, context.generator()
        self.features = features = Features.of(spec.features, observations)
        self.learners = Learners(spec, context, features.size)
        self.weights = self.learners.table(actions, fill=spec.initial_value * features.constant[:, None])
        """[size,A], or [L·size,A] for L independent learners."""
        self.allowed = np.ones((observations.states if context.masked else 0, actions), bool)
        """For finite observations, the mask last seen in each state, so that the saved policy needs none."""
        self.traces = SarsaLambda(spec, envs, self.weights, features.width, features.norm, features.binary)
        self.after = np.zeros((envs, *observations.shape), observations.dtype)
        self.allowed_after = np.ones((envs, actions), bool)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        q = self._active(obs).dot(self.weights)
        if mask is None:
            mask = self.allowed[obs] if len(self.allowed) else np.ones(q.shape, bool)
        return epsilon_greedy(q, mask, self.learners.now(self.spec.epsilon), self.rng) if explore else greedy(q, mask)

    def observe(self, transition: Transition) -> Metrics | None:
        t, lr = transition, self.learners.now(self.spec.lr)
        self.after[t.env] = t.next_obs
        if t.mask is not None:
            self.allowed_after[t.env] = t.next_mask
            if len(self.allowed):
                self.allowed[t.obs] = t.mask
        metrics = self.traces.learn(self.weights, t, self._active(t.obs, t.env), lr, self._later)
        self.learners.steps += len(t)
        return metrics

    def truncate(self, envs: Array) -> None:
        self.traces.finish(self.weights, envs, self._later(envs), self.learners.now(self.spec.lr))

    def why_untrained(self) -> str | None:
        return self.traces.why_untrained(self.learners.steps)

    def _active(self, obs: Array, env: Array | None = None) -> Active:
        row, value = self.features(obs)
        return Active(self.learners.rows(row, env), value)

    def _later(self, envs: Array) -> Array:
        q = self._active(self.after[envs], envs).dot(self.weights)
        return expected_values(q, self.allowed_after[envs], self.learners.now(self.spec.epsilon))
