import math
from collections.abc import Iterable
from typing import Self

from pydantic import field_validator

from rlframe import (
    Agent,
    Context,
    DeepSpec,
    Estimator,
    InputError,
    KnownModelSpec,
    MemoryNeed,
    NetworkSpec,
    RolloutBufferSpec,
    Schedule,
    batch_need,
    option,
    rollout_need,
)

from . import checking

USUAL_ENVS = 8
"""The number of envs for which the length of a round of learning was chosen."""


class AlphaZero(DeepSpec):
    """Expert iteration: a policy and value network guides a tree search, and learns from its visits and returns."""

    replayable = True
    needs_env = True
    quick = checking.ALPHAZERO

    lr = option(2e-3)
    network: NetworkSpec = option({"name": "auto", "activation": "relu"}, "Gives the policy's logits and the value.")
    model: KnownModelSpec = option("exact", "What it searches.")
    simulations: int = option(32, "Simulations before each action.", ge=2, le=10**6)
    exploration: float = option(1.25, "The c of the confidence bound, in units of the range of values seen.", ge=0)
    depth: int = option(30, "The most steps of a simulation.", ge=1, le=10_000)
    parallel: int = option(4, "Simulations under way at once from each env, whose leaves share a batch.", ge=1, le=1024)
    noise: float = option(0.25, "The share of Dirichlet noise in the root's prior, while it explores.", ge=0, le=1)
    concentration: float = option(1.0, "That noise's α; less favours fewer actions.", ge=0.01)
    temperature: Schedule = option(1.0, "It explores in proportion to visits^(1/temperature); 0 is the most visited.")
    acts_with_search: bool = option(False, "Evaluation and the saved policy search too, and so need the env.")
    estimator: Estimator = option({"name": "gae", "lam": 0.9}, "Makes the returns that the value learns.")
    buffer: RolloutBufferSpec = option("rollout", "Holds steps until their returns are known.")
    rollout_steps: int = option(16, "Steps of each env between two rounds of learning.", ge=1)
    capacity: int = option(20_000, "The newest searched steps that are kept to learn from.", ge=1, le=10**7)
    batch_size: int = option(128, "Steps in one gradient step.", ge=1, le=65_536)
    gradient_steps: int = option(32, "Gradient steps in each round.", ge=1)
    value_weight: float = option(10.0, "The weight of the value's loss, in units of the largest return.", gt=0)

    @property
    def acts_with_env(self) -> bool:  # type: ignore[override]
        return self.acts_with_search

    @field_validator("estimator")
    @classmethod
    def _bootstraps(cls, estimator: Estimator) -> Estimator:
        if estimator.needs_episodes:
            raise ValueError("needs whole episodes, but rollouts cut across them; use monte_carlo or gae")
        return estimator

    @property
    def weight_copies(self) -> int:
        return 4

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        observations, filled = context.observations, min(1, context.steps / self.capacity)
        row = (observations.size * observations.dtype.itemsize + 4 * context.actions.n) * context.learning
        return [
            *super().memory_needs(context),
            rollout_need(context, self.rollout_steps),
            batch_need(self.network, context, self.batch_size),
            MemoryNeed("capacity", f"{self.capacity:,} steps", self.capacity * row, filled),
        ]

    def for_run(self, num_envs: int, steps: int) -> Self:
        """With more than the usual envs, rollouts are shorter and rounds longer: each step teaches as much."""
        if num_envs <= USUAL_ENVS or self.model_fields_set & {"rollout_steps", "gradient_steps"}:
            return self
        usual = self.rollout_steps * USUAL_ENVS
        length = max(math.ceil(usual / num_envs), self.rollout_steps // 4)
        longer = self.gradient_steps * length * num_envs // usual
        return self.model_copy(update={"rollout_steps": length, "gradient_steps": longer})

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < (first := self.rollout_steps * num_envs):
            problem = f"{steps:,} would end the run before its first update, at step {first:,}"
            raise InputError(("steps", f"{problem} (agent.rollout_steps × env.num_envs); raise steps, or lower those"))

    def build(self, context: Context) -> Agent:
        from .alphazero import AlphaZeroAgent

        return AlphaZeroAgent(self, context)
