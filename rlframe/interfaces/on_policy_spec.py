"""The settings that on-policy deep agents share."""

from typing import ClassVar, Self

from pydantic import model_validator

from rlframe.errors import InputError
from rlframe.interfaces.buffer import RolloutBufferSpec
from rlframe.interfaces.deep_spec import DeepSpec
from rlframe.interfaces.estimator import Estimator
from rlframe.wiring.registry import name_of
from rlframe.wiring.spec import option


class OnPolicySpec(DeepSpec):
    """For agents built on ``rlframe.deep.OnPolicyAgent``."""

    actions = ("discrete", "multi_discrete", "bounded", "unbounded")

    estimator: Estimator = option("gae", "Gives the advantages and the critic's targets.")
    buffer: RolloutBufferSpec = option("rollout", "Holds the steps between two updates.")
    rollout_steps: int = option(128, "Steps of each env between two updates.", ge=1)
    epochs: int = option(1, "Passes over each rollout.", ge=1)
    batch_size: int | None = option(None, "The most steps in one gradient step; null takes the rollout.", ge=1)
    normalize_reward: bool = option(False, "Let the critic learn returns in units of their running size.")
    log_std: float = option(0.0, "The initial log standard deviation of continuous actions.", ge=-10, le=2)
    shared_network: bool = option(False, "Let the policy and the critic share every layer but the last.")
    discount_gradient: bool = option(
        False, "Weight step t of an episode by γ^t, as the gradient of the discounted return from the start does."
    )

    has_critic: ClassVar[bool] = True

    @property
    def whole_episodes(self) -> bool:
        """Whether an update waits for episodes to end. ``rollout_steps`` is then the least that it waits for."""
        return self.estimator.needs_episodes or not self.has_critic

    @model_validator(mode="after")
    def _has_the_critic_it_needs(self) -> Self:
        if self.estimator.needs_critic and not self.has_critic:
            reason = "bootstraps from a critic, and this agent has none; use an estimator that needs no critic"
            raise InputError(("estimator", f"{name_of(type(self.estimator))} {reason}, or an agent with one"))
        if self.shared_network and not self.has_critic:
            raise InputError(("shared_network", "this agent has no critic to share a network with"))
        return self
