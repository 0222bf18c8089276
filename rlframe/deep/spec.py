"""The settings of every deep agent, and how they meet a run's number of envs and its budget of steps."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from rlframe.deep.part_specs import MemorySpec, OptimizerSpec
from rlframe.errors import InputError
from rlframe.interfaces.agent import NO_MEMORY, AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import FLOAT, MemoryNeed, weights_need
from rlframe.interfaces.network import NetworkSpec, Role
from rlframe.wiring.merge import merge, plugin_name, spec_type
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import option


def critic_network_option() -> Any:
    """The field ``critic_network``, for an agent with an actor and critics."""
    return option(None, "The critics' architecture; null is `network`, and options without a name change that.")


class DeepSpec(AgentSpec):
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: Schedule = option(3e-4, "The learning rate.")
    optimizer: OptimizerSpec = option("adam", "Takes the gradient steps.")
    network: NetworkSpec = option("auto", "The architecture of the agent's networks.")
    memory: MemorySpec | None = option(None, "Follows each network, so that the agent can act on its history.")
    normalize_obs: bool = option(False, "Standardise observations by their running mean and variance.")

    with_memory: ClassVar[dict[str, Any] | None] = None
    """The defaults that differ when there is a memory; None for an agent that cannot have one.

    A default that a subclass changes stays as it says, unless the subclass sets this again.
    """

    @property
    def remembers(self) -> bool:
        """A subclass may have a field ``memory`` that means something else."""
        return isinstance(getattr(self, "memory", None), MemorySpec)

    @property
    def acts_on_reward(self) -> bool:  # type: ignore[override]
        return bool(self.memory and self.remembers and self.memory.last_reward)

    @model_validator(mode="wrap")
    @classmethod
    def _over_defaults_with_memory(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        fields = cls.model_fields
        has_slot = "memory" in fields and spec_type(fields["memory"].annotation) is MemorySpec
        if not (has_slot and isinstance(data, Mapping)) or data.get("memory", fields["memory"].default) is None:
            return handler(data)
        if cls.with_memory is None:
            raise InputError(("memory", NO_MEMORY))
        owner: Any = next(each for each in cls.__mro__ if "with_memory" in vars(each))
        declared = getattr(owner, "model_fields", fields)
        changed = {
            key: merge(default, data[key], fields[key].annotation, fields[key].default) if key in data else default
            for key, default in cls.with_memory.items()
            if key in fields and key in declared and fields[key].default == declared[key].default
        }
        return handler({**data, **changed})

    def network_for(self, role: Role) -> NetworkSpec:
        """A critic has its own, if the spec has the field ``critic_network`` and that is set."""
        return (role == "critic" and getattr(self, "critic_network", None)) or self.network

    @classmethod
    def _over_default(cls, key: str, data: Mapping[str, Any]) -> Any:
        follows_actor = key == "critic_network" and key in cls.model_fields and cls.model_fields[key].default is None
        if follows_actor and isinstance(data[key], Mapping) and plugin_name(data[key]) is None:
            actor = super()._over_default("network", data) if "network" in data else cls.model_fields["network"].default
            return merge(actor.to_config() if isinstance(actor, NetworkSpec) else actor, data[key], NetworkSpec)
        return super()._over_default(key, data)

    @property
    def weight_copies(self) -> int:
        """How many arrays of one network's size it learns with: weights, gradients, moments and targets."""
        return 2

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        copies, critic = self.weight_copies if context.learning else 1, self.network_for("critic")
        weights = self.memory.least_size()[0] if self.memory and self.remembers else 0
        needs = [MemoryNeed("memory.size", f"memories of {weights:,} weights", FLOAT * weights * copies)] * bool(
            weights
        )
        if critic is self.network:
            return [weights_need(self.network, context, copies), *needs]
        each = max(copies // 3, 1)  # A lower bound, since an agent has up to twice as many of one as of the other.
        return [
            weights_need(self.network, context, each),
            weights_need(critic, context, each, "critic_network"),
            *needs,
        ]

    def _states_need(self, context: Context, steps: int, setting: str) -> list[MemoryNeed]:
        """For the state of one memory in each of so many steps."""
        if not (self.memory and self.remembers and context.learning):
            return []
        size, filled = FLOAT * steps * self.memory.least_size()[1], min(1, context.steps / max(steps, 1))
        return [MemoryNeed(setting, f"the memory's states in {steps:,} steps", size, filled)]


USUAL_STEPS = 100_000
"""The budget for which the defaults were chosen, with one env."""
WARMUP_OF_EACH_ENV = 32
"""The steps that a default warm-up gives each env, within a quarter of the run."""
FEWEST_UPDATES = 6
"""To get this many, a rollout is shortened below its agent's shortest."""
MOST_GROWTH = 32
"""Beyond a batch of this many times the default, a higher learning rate makes learning unstable."""


def rollout_for_run(default: int, shortest: int, num_envs: int, steps: int) -> tuple[int, float]:
    """The steps of each env in a rollout, so that a run has as many updates as one env has in ``USUAL_STEPS``.

    Also by what factor, 1 or more, the updates still fall short, since a rollout has a least length.
    """
    wanted = default * max(steps / USUAL_STEPS, 1) / num_envs
    least = min(shortest, steps // (FEWEST_UPDATES * num_envs))
    length = min(default, max(int(wanted), least, 1))
    return length, max(length / wanted, 1)


def scaled(lr: Schedule, growth: float) -> Schedule:
    """The rate for a batch that is ``growth`` times as large: with Adam or RMSprop, it goes with the square root."""
    start, end = (x and float(f"{x * math.sqrt(min(growth, MOST_GROWTH)):.2g}") for x in (lr.start, lr.end))
    return lr if growth == 1 else lr.model_copy(update={"start": start, "end": end})


def no_update(steps: int, first: int, settings: str) -> InputError:
    problem = f"{steps:,} would end the run before its first update, at step {first:,} ({settings})"
    return InputError(("steps", f"{problem}; raise steps, or lower those"))
