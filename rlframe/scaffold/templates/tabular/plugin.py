"""Q(s,a) ← Q(s,a) + α(r + γ max_a' Q(s',a') − Q(s,a))."""

import numpy as np

from rlframe import Agent, AgentSpec, Array, Context, Metrics, Transition, UnitSchedule, option


class ExampleSpec(AgentSpec):
    """Q-learning on a table, with Boltzmann exploration."""

    observations = "index"
    actions = ("discrete",)

    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: UnitSchedule = option({"start": 0.5, "end": 0.05}, "The step size α.")
    temperature: float = option(1.0, "The difference in value at which an action is e times as likely.", gt=0)

    def build(self, context: Context) -> Agent:
        return ExampleAgent(self, context)


class ExampleAgent(Agent):
    """Its attributes are saved in checkpoints without being listed."""

    policy_attributes = ("q",)

    def __init__(self, spec: ExampleSpec, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        self.q = np.zeros((context.observations.states, context.actions.n))
        self.steps = 0

    def values(self, obs: Array, mask: Array | None) -> Array:
        """Q [N,A], with −∞ for the actions that are not allowed."""
        return np.where(True if mask is None else mask, self.q[obs], -np.inf)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        values = self.values(obs, mask)
        noise = self.rng.gumbel(scale=self.spec.temperature, size=values.shape) if explore else 0
        return np.asarray((values + noise).argmax(axis=1))

    def observe(self, transition: Transition) -> Metrics:
        t = transition
        # A time limit is no end, so only `terminated` stops the bootstrap.
        target = t.reward + self.spec.gamma * np.where(
            t.terminated, 0, self.values(t.next_obs, t.next_mask).max(axis=1)
        )
        td_error = target - self.q[t.obs, t.action]
        self.q[t.obs, t.action] += self.spec.lr.at(self.steps, self.context.steps) * td_error
        self.steps += len(t)
        return {"td_error": float(np.abs(td_error).mean())}
