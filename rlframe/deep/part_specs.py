"""The kinds of plugin that a deep agent is put together from, beside its networks, buffer and estimator."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from pydantic import model_validator

from rlframe.arrays import ActionKind
from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.component import Component
from rlframe.wiring.spec import option

if TYPE_CHECKING:
    from torch import Tensor

    from rlframe.deep.exploration import Exploration, Noise
    from rlframe.deep.memory import Memory
    from rlframe.deep.optimizer import Optimizer
    from rlframe.deep.policies import Head
    from rlframe.spaces import Actions


class OptimizerSpec(Component):
    kind = "optimizer"

    @abstractmethod
    def build(self, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> Optimizer:
        """``lr`` is a scalar tensor that follows the agent's schedule."""

    def with_defaults(self, **options: Any) -> OptimizerSpec:
        """An agent's own values, such as PPO's ``eps``, for those options that this spec has and leaves null."""
        return self.model_copy(update={name: x for name, x in options.items() if getattr(self, name, ...) is None})


class DistributionSpec(Component):
    """Says how a network's outputs become a distribution over actions."""

    kind = "distribution"

    actions: ClassVar[tuple[ActionKind, ...]] = get_args(ActionKind)
    """The kinds of action space that it supports."""

    @abstractmethod
    def build(self, actions: Actions, log_std: float) -> Head:
        """A head that gives a ``Distribution``. ``log_std`` is the agent's option, for one that has such a spread."""

    def build_reparameterized(self, actions: Actions) -> Head:
        """A head that gives a ``Reparameterized`` distribution on [−1,1], which SAC needs for continuous actions."""
        raise InputError(("agent.distribution", f"{self.to_config()['name']} has no reparameterised form"))


class MemorySpec(Component):
    """Says how a network remembers. Each of an agent's networks gets a memory of its own, and then a head."""

    kind = "memory"

    size: int = option(64, "The width of the memory, and of the features that it gets from `network`.", ge=1, le=16_384)
    normalize: bool = option(False, "Layer-normalise those features, so that they cannot grow and saturate it.")
    head: NetworkSpec = option({"name": "mlp", "hidden": [64]}, "The network that follows the memory.")
    last_action: bool = option(True, "Let the memory see the action before each observation.")
    last_reward: bool = option(False, "Let it see the reward too, which a loaded policy must then be given.")
    skip: bool = option(True, "Let the head see the memory's inputs beside its outputs.")

    @model_validator(mode="after")
    def _keeps_its_features(self) -> Self:
        if self.normalize and self.size < 3:
            raise InputError(("size", "`normalize` leaves nothing of so few features; raise it, or turn that off"))
        return self

    @abstractmethod
    def build(self, inputs: int) -> Memory:
        """A memory of inputs [B,inputs]. torch's generator is seeded for the call."""

    def least_size(self) -> tuple[int, int]:
        """For the estimate of a run's size: at least how many weights it has, and how many numbers its state."""
        return 0, 0


class ExplorationSpec(Component):
    """Says how an agent with action values chooses while it explores."""

    kind = "exploration"
    has_torch_code = False

    @abstractmethod
    def build(self, agent: Any, context: Context) -> Exploration:
        """``agent`` is the spec that holds the slot, with its ``epsilon``."""


class NoiseSpec(Component):
    """Says what is added to the actions of a deterministic policy while it explores."""

    kind = "noise"
    has_torch_code = False

    @abstractmethod
    def build(self, agent: Any, context: Context) -> Noise:
        """``agent`` is the spec that holds the slot."""
