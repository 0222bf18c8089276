"""The settings that on-policy deep agents share."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from pydantic import model_validator

from rlframe.deep.part_specs import DistributionSpec
from rlframe.deep.spec import DeepSpec, critic_network_option, no_update, rollout_for_run, scaled
from rlframe.errors import InputError
from rlframe.interfaces.buffer import RolloutBufferSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.estimator import Estimator
from rlframe.interfaces.memory import MemoryNeed, batch_need, rollout_need
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.registry import name_of
from rlframe.wiring.spec import option


class OnPolicySpec(DeepSpec):
    """For agents built on ``rlframe.deep.OnPolicyAgent``."""

    actions = ("discrete", "multi_discrete", "bounded", "unbounded")

    estimator: Estimator = option("gae", "Gives the advantages and the critic's targets.")
    buffer: RolloutBufferSpec = option("rollout", "Holds the steps between two updates.")
    critic_network: NetworkSpec | None = critic_network_option()
    distribution: DistributionSpec = option("auto", "Turns the policy network's outputs into actions.")
    rollout_steps: int = option(128, "Steps of each env between two updates.", ge=1)
    epochs: int = option(1, "Passes over each rollout.", ge=1)
    batch_size: int | None = option(None, "The most steps in one gradient step; null takes the rollout.", ge=1)
    sequence_length: int = option(64, "With a memory, the most steps that a gradient flows back through.", ge=1)
    normalize_reward: bool = option(False, "Divide value targets by a running root mean square of the return.")
    log_std: float = option(0.0, "The initial log standard deviation of continuous actions.", ge=-10, le=2)
    shared_network: bool = option(False, "Let the policy and the critic share every layer but the last.")
    discount_gradient: bool = option(
        False, "Weight step t of an episode by γ^t, as the gradient of the discounted return from the start does."
    )

    with_memory: ClassVar[dict[str, Any]] = {"network": {"name": "auto", "hidden": [64]}}
    has_critic: ClassVar[bool] = True
    shortest_rollout: ClassVar[int] = 5
    """Many envs shorten the default ``rollout_steps`` to no less, or the estimator would see too little future."""
    lr_grows_with_batch: ClassVar[bool] = False
    """For an agent that takes one gradient step on a rollout: where many envs leave it fewer, they are larger."""

    @property
    def whole_episodes(self) -> bool:
        """Whether an update waits for episodes to end. ``rollout_steps`` is then the least that it waits for."""
        return self.estimator.needs_episodes or not self.has_critic

    @property
    def weight_copies(self) -> int:
        return 6 if self.has_critic and not self.shared_network else 3

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        rows, setting = min(self.rollout_steps * context.num_envs, context.steps), "rollout_steps"
        if self.batch_size and self.batch_size < rows:
            rows, setting = self.batch_size, "batch_size"
        batch = batch_need(self.network, context, rows, setting)
        states = self._states_need(
            context, 2 * min(self.rollout_steps * context.num_envs, context.steps), "rollout_steps"
        )
        return [*super().memory_needs(context), rollout_need(context, self.rollout_steps), batch, *states]

    def for_run(self, num_envs: int, steps: int) -> Self:
        """With many envs the default rollout is shorter, or a run would have few updates, or none."""
        if "rollout_steps" in self.model_fields_set:
            return self
        shortest = max(self.shortest_rollout, min(self.sequence_length, self.rollout_steps) if self.remembers else 0)
        length, growth = rollout_for_run(self.rollout_steps, shortest, num_envs, steps)
        changed: dict[str, Any] = {"rollout_steps": length}
        if self.lr_grows_with_batch and "lr" not in self.model_fields_set:
            changed["lr"] = scaled(self.lr, growth)
        return self.model_copy(update=changed)

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < (first := self.rollout_steps * num_envs):
            raise no_update(steps, first, "agent.rollout_steps × env.num_envs")

    @model_validator(mode="after")
    def _has_the_critic_it_needs(self) -> Self:
        if self.estimator.needs_critic and not self.has_critic:
            reason = "bootstraps from a critic, and this agent has none; use an estimator that needs no critic"
            raise InputError(("estimator", f"{name_of(type(self.estimator))} {reason}, or an agent with one"))
        if self.shared_network and not self.has_critic:
            raise InputError(("shared_network", "this agent has no critic to share a network with"))
        if self.critic_network and (self.shared_network or not self.has_critic):
            raise InputError(("critic_network", "this agent's critic has no network of its own, or it has no critic"))
        return self
