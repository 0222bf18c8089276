"""The settings that off-policy deep agents share."""

from rlframe.interfaces.buffer import ReplayBufferSpec
from rlframe.interfaces.deep_spec import DeepSpec
from rlframe.wiring.spec import option


class OffPolicySpec(DeepSpec):
    """For agents built on ``rlframe.deep.OffPolicyAgent``."""

    buffer: ReplayBufferSpec = option("replay", "Holds past steps.")
    batch_size: int = option(256, "Transitions in one gradient step.", ge=1)
    warmup_steps: int = option(1000, "Steps with uniform random actions, before any learning.", ge=0)
    train_every: int = option(1, "Steps, summed over envs, between two rounds of learning.", ge=1)
    gradient_steps: int = option(1, "Gradient steps in each round.", ge=1)
    tau: float = option(0.005, "The share of a network that its target takes over in one update.", gt=0, le=1)
