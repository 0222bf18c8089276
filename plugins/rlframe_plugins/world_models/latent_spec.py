from collections.abc import Iterable
from typing import Self

from pydantic import model_validator

from rlframe import (
    Context,
    InputError,
    MemoryNeed,
    MemorySpec,
    Model,
    ModelSpec,
    NetworkSpec,
    OptimizerSpec,
    ReplayBufferSpec,
    batch_need,
    option,
    weights_need,
)

from . import checking


class Latent(ModelSpec):
    """A VAE, and a mixture-density recurrent network that predicts its next code, the reward and termination."""

    replayable = True
    role = "learned model"
    quick = checking.LATENT

    size: int = option(16, "The numbers in the code of an observation.", ge=1, le=4096)
    network: NetworkSpec = option({"name": "auto", "hidden": [256]}, "The VAE's encoder.")
    decoder: NetworkSpec = option({"name": "mlp", "hidden": [256, 256]}, "The VAE's decoder.")
    obs_std: float = option(0.1, "The decoder's noise, for pixels in [0,1]; less keeps more detail in a code.", gt=0)
    memory: MemorySpec = option({"name": "lstm", "size": 64}, "Takes codes and actions; its head predicts.")
    components: int = option(5, "The Gaussians in the mixture for the next code.", ge=1, le=256)
    temperature: float = option(1.0, "Above 1, imagined steps are more random than was learned; below, less.", gt=0)
    buffer: ReplayBufferSpec = option({"name": "replay", "capacity": 100_000}, "Holds the real steps.")
    lr: float = option(3e-3, "The learning rate as each network's training begins; it falls to 0 in each round.", gt=0)
    optimizer: OptimizerSpec = option("adam", "Takes the gradient steps.")
    batch_size: int = option(256, "Steps in one gradient step.", ge=1, le=65_536)
    sequence_length: int = option(16, "The recurrent network's batch is made of runs of this many steps.", ge=1)
    warmup_steps: int = option(20_000, "Steps, summed over envs, before the first round.", ge=1)
    train_every: int | None = option(20_000, "Steps, summed over envs, between two rounds; null is one round.", ge=1)
    gradient_steps: int = option(8000, "Gradient steps in each round.", ge=1)
    vae_share: float = option(0.4, "The share of them for the VAE. With 1 the rest stays untrained.", gt=0, le=1)

    @model_validator(mode="after")
    def _memory_takes_actions_alone(self) -> Self:
        if not self.memory.last_action:
            raise InputError(("memory.last_action", "should be true: a model predicts what an action does"))
        if self.memory.normalize:
            raise InputError(("memory.normalize", "should be false: this model's memory takes the codes as they are"))
        if self.memory.last_reward:
            raise InputError(("memory.last_reward", "should be false: this model remembers only codes and actions"))
        return self

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < self.warmup_steps:
            problem = f"the model would first learn at step {self.warmup_steps:,}, but the run has {steps:,}"
            raise InputError(("warmup_steps", f"{problem}; lower it, or raise steps"))

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        copies, weights = 4 if context.learning else 1, self.memory.least_size()[0]
        return [
            weights_need(self.network, context, copies),
            MemoryNeed("memory.size", f"a memory of {weights:,} weights", 4 * weights * copies),
            batch_need(self.network, context, self.batch_size),
        ]

    def build(self, context: Context) -> Model:
        from .latent import LatentModel

        return LatentModel(self, context)
