"""Model-predictive control: plan a sequence of actions in the model, take the first, and plan again.

Random shooting takes the best of some uniform plans. The cross-entropy method starts there, and then
draws each further round from a distribution that is fitted to the elites of the one before. The plans
of all envs, and all rollouts of each, go through the model as one batch.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlframe import (
    Agent,
    AgentSpec,
    Array,
    Context,
    InputError,
    MemoryNeed,
    Metrics,
    ModelSpec,
    State,
    Transition,
    option,
)

from . import checking

MAX_NUMBERS = 2**28
"""In the states and plans of one batch."""


class MPC(AgentSpec):
    """Model-predictive control: plans a few steps ahead in a learned or exact model, before every action."""

    actions = ("discrete", "bounded")
    quick = checking.MPC

    model: ModelSpec = option("ensemble", "What it plans in. Until a learned model is ready, actions are random.")
    gamma: float = option(1.0, "The discount within a plan.", ge=0, le=1)
    method: Literal["cem", "shooting"] = option("cem", "The cross-entropy method, or one round of uniform plans.")
    horizon: int = option(15, "Steps in a plan.", ge=1, le=10_000)
    hold: int = option(1, "Steps for which a plan keeps each action; more leaves fewer choices to search.", ge=1)
    candidates: int = option(100, "Plans in each round.", ge=1, le=10**6)
    elites: int = option(10, "The best plans, to which cem fits the next round.", ge=1)
    iterations: int = option(3, "Rounds of cem.", ge=1, le=1000)
    samples: int | None = option(
        None,
        "Rollouts that value a plan; null is one for each member of an ensemble, or 8 if an exact model is random.",
        ge=1,
        le=10_000,
    )

    @property
    def acts_with_env(self) -> bool:  # type: ignore[override]
        return self.model.needs_env

    @model_validator(mode="after")
    def _has_enough_candidates(self) -> Self:
        if self.method == "cem" and self.elites > self.candidates:
            raise InputError(("elites", f"should be at most candidates, {self.candidates}, but is {self.elites}"))
        return self

    def check_budget(self, num_envs: int, steps: int) -> None:
        try:
            self.model.check_budget(num_envs, steps)
        except InputError as error:
            raise InputError(*error.under("agent.model")) from None

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        plans = context.num_envs * self.candidates
        choices = 2 * 4 * -(-self.horizon // self.hold) * context.actions.size  # As drawn, and ranked.
        states = 2 * 4 * (self.samples or 1) * (1 if self.model.needs_env else context.observations.size)
        return [MemoryNeed("candidates", f"{plans:,} plans of {self.horizon:,} steps", plans * (choices + states))]

    def build(self, context: Context) -> Agent:
        return MPCAgent(self, context)


class MPCAgent(Agent):
    def __init__(self, spec: MPC, context: Context) -> None:
        from rlframe.planning import Filter

        self.spec, self.context, self.rng = spec, context, context.generator()
        self.model, self.filter = spec.model.build(context), Filter(context)
        rollouts = context.num_envs * spec.candidates * (spec.samples or self.model.draws)
        if (
            rollouts * ((self.model.state_size or context.observations.size) + spec.horizon * context.actions.size)
            > MAX_NUMBERS
        ):
            problem = f"{rollouts:,} rollouts of {spec.horizon} steps are too many for one batch"
            raise InputError(("agent.candidates", f"{problem}; lower candidates, samples or env.num_envs"))

    def begin_episodes(self, envs: Array) -> None:
        self.filter.begin_episodes(envs)

    def after_step(self, envs: Array, action: Array, reward: Array) -> None:
        self.filter.after_step(envs, action)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        spec, actions = self.spec, self.context.actions
        if not self.model.ready:
            return actions.random(self.rng, len(obs), mask)
        state, mask = self.filter.update(self.model, obs, mask)
        envs, shape = np.arange(len(obs))[:, None], (len(obs), spec.candidates, -(-spec.horizon // spec.hold))
        plans = actions.random(self.rng, int(np.prod(shape))).reshape(*shape, *actions.shape)
        for left in reversed(range(spec.iterations if spec.method == "cem" else 1)):
            ranked = plans[envs, np.argsort(-self.returns(state, mask, plans), axis=1, kind="stable")]
            if left:
                plans = self.plans_near(ranked[:, : spec.elites])
                plans[:, 0] = ranked[:, 0]  # So the best plan is never lost.
        return ranked[:, 0, 0].copy()

    def plans_near(self, elites: Array) -> Array:
        """New plans [N,C,L,...] from the distribution that fits the elites [N,E,L,...], step by step."""
        shape = (len(elites), self.spec.candidates, *elites.shape[2:])
        if not self.context.actions.continuous:
            return np.take_along_axis(elites, self.rng.integers(elites.shape[1], size=shape), axis=1)
        noise = self.rng.standard_normal(shape, np.float32)
        return np.asarray(elites.mean(1, keepdims=True) + elites.std(1, keepdims=True) * noise).clip(-1, 1)

    def returns(self, state: Array, mask: Array | None, plans: Array) -> Array:
        """The mean return [N,C] of the plans [N,C,L,...], whose first actions are made allowed in place."""
        from rlframe.planning import Imagination

        spec, (envs, candidates) = self.spec, plans.shape[:2]
        samples, flat = spec.samples or self.model.draws, plans.reshape(-1, *plans.shape[2:])
        if mask is not None:
            mask = mask.repeat(candidates, 0)
            flat[:, 0] = self.allowed(flat[:, 0], mask)
            mask = mask.repeat(samples, 0)
        rollouts = Imagination(self.model, state.repeat(candidates * samples, 0), mask, spec.gamma, self.rng)
        rollouts.follow(flat.take(np.arange(spec.horizon) // spec.hold, 1).repeat(samples, 0), self.allowed)
        return np.asarray(rollouts.total.reshape(envs, candidates, samples).mean(2))

    def allowed(self, action: Array, mask: Array | None) -> Array:
        """A random allowed action stands in for each that is not."""
        if mask is None:
            return action
        other = self.context.actions.random(self.rng, len(action), mask)
        return np.where(mask[np.arange(len(action)), action], action, other)

    def observe(self, transition: Transition) -> Metrics | None:
        return self.model.observe(transition)

    def why_untrained(self) -> str | None:
        return None if self.model.ready else "agent.model has not been fitted, so every action was random; raise steps"

    def policy_state(self) -> State:
        return {"model": self.model.policy_state()}

    def lent(self) -> AbstractContextManager[object]:
        return self.model.lent()

    def running(self) -> AbstractContextManager[object]:
        return self.model.running()
