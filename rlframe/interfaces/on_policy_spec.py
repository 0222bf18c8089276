"""The settings that on-policy deep agents share."""

from pydantic import field_validator

from rlframe.interfaces.buffer import RolloutBufferSpec
from rlframe.interfaces.deep_spec import DeepSpec
from rlframe.interfaces.estimator import Estimator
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

    @field_validator("estimator")
    @classmethod
    def _works_on_rollouts(cls, estimator: Estimator) -> Estimator:
        if estimator.needs_episodes:
            raise ValueError("needs whole episodes, but this agent learns from rollouts of a fixed length")
        return estimator
