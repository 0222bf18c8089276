"""The settings that off-policy deep agents share."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from rlframe.deep.part_specs import NoiseSpec
from rlframe.deep.spec import WARMUP_OF_EACH_ENV, DeepSpec, critic_network_option, no_update
from rlframe.interfaces.buffer import ReplayBufferSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, batch_need
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.schedule import Schedule, UnitSchedule
from rlframe.wiring.spec import option


class OffPolicySpec(DeepSpec):
    """For agents built on ``rlframe.deep.OffPolicyAgent``."""

    buffer: ReplayBufferSpec = option("replay", "Holds past steps.")
    batch_size: int = option(256, "Transitions in one gradient step.", ge=1)
    sequence_length: int = option(16, "With a memory, the successive transitions that a batch is made of.", ge=1)
    burn_in: int = option(8, "With a memory, the steps before each sequence that only refresh its state.", ge=0)
    warmup_steps: int = option(1000, "Steps with uniform random actions, before any learning.", ge=0)
    train_every: int = option(1, "Steps, summed over envs, between two rounds of learning.", ge=1)
    gradient_steps: int = option(1, "Gradient steps in each round.", ge=1)
    tau: float = option(0.005, "The share of a network that its target takes over in one move; 1 copies.", gt=0, le=1)

    with_memory: ClassVar[dict[str, Any]] = {
        "network": {"name": "auto", "hidden": [64]},
        "memory": {"normalize": True, "head": {"name": "mlp", "hidden": [128, 128]}},
        "batch_size": 128,
    }

    @property
    def weight_copies(self) -> int:
        return 4

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        states = self._states_need(context, getattr(self.buffer, "capacity", 0), "buffer.capacity")
        needs = [*super().memory_needs(context), batch_need(self.network, context, self.batch_size), *states]
        if self.remembers:
            sequences = -(-self.batch_size // self.sequence_length)
            needs.append(batch_need(self.network, context, sequences * self.burn_in, "burn_in"))
        return needs

    def for_run(self, num_envs: int, steps: int) -> Self:
        """With many envs the default warm-up is longer, or learning would begin on the starts of episodes alone."""
        if "warmup_steps" in self.model_fields_set or not self.warmup_steps:
            return self
        longer = min(WARMUP_OF_EACH_ENV * num_envs, steps // 4)
        return self.model_copy(update={"warmup_steps": max(self.warmup_steps, longer)})

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < (first := self.warmup_steps + self.train_every):
            raise no_update(steps, first, "the agent's warmup_steps + train_every")


class QNetworkSpec(OffPolicySpec):
    """For agents that act ε-greedily on the values of discrete actions."""

    with_memory = OffPolicySpec.with_memory

    lr = option(5e-4)
    network = option({"name": "auto", "hidden": [128, 128]})
    batch_size = option(64)
    train_every = option(4)
    tau = option(1.0)
    target_every: int | None = option(250, "Steps between moves of the target; null is after each update.", ge=1)
    epsilon: UnitSchedule = option({"start": 1, "end": 0.05, "fraction": 0.2}, "The chance of a random action.")
    double: bool = option(False, "Let the network, not its target, choose the next action (van Hasselt et al., 2016).")
    dueling: bool = option(False, "Build action values from a state value and advantages (Wang et al., 2016).")
    max_grad_norm: float | None = option(10.0, "Longer gradients are scaled down to this; null is no limit.", gt=0)

    @property
    def weight_copies(self) -> int:
        return 5


class DeterministicPolicySpec(OffPolicySpec):
    """For agents that explore by adding noise to continuous actions."""

    actions = ("bounded",)
    with_memory = OffPolicySpec.with_memory

    lr = option(1e-3)
    network = option({"name": "auto", "hidden": [256, 256]})
    critic_network: NetworkSpec | None = critic_network_option()
    actor_lr: Schedule | None = option(None, "The actor's own learning rate; null is `lr`.")
    target_every: int | None = option(None, "Steps between moves of the targets; null is after each update.", ge=1)
    noise: NoiseSpec = option("gaussian", "What is added to actions while it explores.")
    noise_std: Schedule = option(0.1, "The standard deviation of each step's noise, in [−1,1] action units.")
    noise_decay: float = option(0.15, "The share of Ornstein-Uhlenbeck noise that fades in one step.", gt=0, le=1)

    @property
    def weight_copies(self) -> int:
        return 9  # An actor and a critic, each with a target and two moments, and one gradient.
