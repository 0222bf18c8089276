from collections.abc import Iterable

from rlframe import (
    Context,
    InputError,
    MemoryNeed,
    Model,
    ModelSpec,
    NetworkSpec,
    OptimizerSpec,
    batch_need,
    option,
    weights_need,
)


class Ensemble(ModelSpec):
    """Networks that learn the next observation, the reward and termination, and report their held-out error."""

    replayable = True
    role = "learned model"

    members: int = option(3, "Networks, each with its own first weights and batches.", ge=1, le=64)
    network: NetworkSpec = option({"name": "mlp", "hidden": [128, 128]}, "The architecture of each member.")
    lr: float = option(3e-3, "The learning rate as a round of training begins; it falls to 0 in each.", gt=0)
    optimizer: OptimizerSpec = option("adam", "Takes the gradient steps.")
    batch_size: int = option(128, "Transitions for each member in one gradient step.", ge=1, le=65_536)
    warmup_steps: int = option(250, "Steps, summed over envs, before the first round.", ge=1)
    train_every: int = option(250, "Steps, summed over envs, between two rounds.", ge=1)
    gradient_steps: int = option(500, "Gradient steps in each round.", ge=1)
    holdout: float = option(0.1, "The share of steps that only measure the error, and never train.", ge=0.001, le=0.5)
    capacity: int = option(100_000, "The newest transitions that are kept for training.", ge=1, le=10**7)

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < self.warmup_steps:
            problem = f"the model would first learn at step {self.warmup_steps:,}, but the run has {steps:,}"
            raise InputError(("warmup_steps", f"{problem}; lower it, or raise steps"))

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        observations, filled = context.observations, min(1, context.steps / self.capacity)
        row = observations.size * (observations.dtype.itemsize + 4) * context.learning
        return [
            weights_need(self.network, context, self.members * (4 if context.learning else 1)),
            batch_need(self.network, context, self.members * self.batch_size),
            MemoryNeed("capacity", f"{self.capacity:,} transitions", self.capacity * row, filled),
        ]

    def build(self, context: Context) -> Model:
        from .ensemble import EnsembleModel

        return EnsembleModel(self, context)
