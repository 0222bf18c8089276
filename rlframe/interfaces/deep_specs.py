"""The settings that deep agents share. They live apart from ``rlframe.deep`` so that configs validate without torch."""

from pydantic import field_validator

from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.buffer import ReplayBufferSpec, RolloutBufferSpec
from rlframe.interfaces.estimator import Estimator
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import option


class DeepSpec(AgentSpec):
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: Schedule = option(3e-4, "Adam's learning rate.")
    network: NetworkSpec = option("mlp", "The architecture of every network of the agent.")
    normalize_obs: bool = option(False, "Standardise observations by their running mean and variance.")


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


class OffPolicySpec(DeepSpec):
    """For agents built on ``rlframe.deep.OffPolicyAgent``."""

    buffer: ReplayBufferSpec = option("replay", "Holds past steps.")
    batch_size: int = option(256, "Transitions in one gradient step.", ge=1)
    warmup_steps: int = option(1000, "Steps with uniform random actions, before any learning.", ge=0)
    train_every: int = option(1, "Steps, summed over envs, between two rounds of learning.", ge=1)
    gradient_steps: int = option(1, "Gradient steps in each round.", ge=1)
    tau: float = option(0.005, "The share of a network that its target takes over in one update.", gt=0, le=1)
