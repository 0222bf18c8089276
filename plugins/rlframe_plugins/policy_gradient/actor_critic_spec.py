"""One update rule at three cadences: after every step, after a short rollout, and in several processes."""

from collections.abc import Iterable

from pydantic import field_validator

from rlframe import Agent, Context, Estimator, MemoryNeed, OnPolicySpec, Schedule, option

PROCESS_BYTES = 150_000_000
"""The least that a process takes once it has imported torch."""


class A2C(OnPolicySpec):
    """Synchronous advantage actor-critic: one gradient step on a short rollout of every env."""

    replayable = True
    lr_grows_with_batch = True

    rollout_steps = option(32)
    optimizer = option("rmsprop")
    lr = option({"start": 7e-4, "end": 0})
    normalize_obs = option(True)
    normalize_reward = option(True)
    normalize_advantage: bool = option(False, "Standardise the advantages of each batch.")
    entropy_weight: Schedule = option(0.0, "The weight of the entropy bonus.")
    value_weight: float = option(0.5, "The weight of the critic's loss.", ge=0)
    max_grad_norm: float | None = option(0.5, "Longer gradients are scaled down to this; null is no limit.", gt=0)

    def build(self, context: Context) -> Agent:
        from .actor_critic import ActorCriticAgent

        return ActorCriticAgent(self, context)


class ActorCritic(A2C):
    """Online actor-critic: the policy and the critic learn from each step's TD error as it comes."""

    replayable = True

    estimator: Estimator = option("td", "Sees one step at a time, on which every trace is the TD error.")
    rollout_steps: int = option(1, "Always 1; a2c takes longer rollouts.", ge=1, le=1)
    gamma = option(0.98)
    optimizer = option("adam")
    lr = option({"start": 3e-4, "end": 0})
    max_grad_norm = option(None)

    @field_validator("estimator")
    @classmethod
    def _works_on_one_step(cls, estimator: Estimator) -> Estimator:
        if estimator.needs_episodes:
            raise ValueError("needs whole episodes, but this agent learns after every step; use a2c or vpg")
        return estimator


class A3C(A2C):
    """Asynchronous advantage actor-critic (Mnih et al., 2016): A2C in several processes, on shared parameters."""

    replayable = True
    needs_env = True
    reproducible = False

    workers: int = option(
        2, "Learning processes, the run's own included. Each has its own envs and takes up to `steps`.", ge=1, le=256
    )

    @property
    def weight_copies(self) -> int:
        return super().weight_copies * self.workers

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        others = (self.workers - 1) * PROCESS_BYTES * context.learning
        return [*super().memory_needs(context), MemoryNeed("workers", f"{self.workers} processes", others)]

    def build(self, context: Context) -> Agent:
        from .actor_critic import AsynchronousAgent

        return AsynchronousAgent(self, context)
