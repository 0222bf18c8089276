"""The settings of every deep agent."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlframe.deep.part_specs import OptimizerSpec
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, weights_need
from rlframe.interfaces.network import NetworkSpec, Role
from rlframe.wiring.merge import merge, plugin_name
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
    normalize_obs: bool = option(False, "Standardise observations by their running mean and variance.")

    def network_for(self, role: Role) -> NetworkSpec:
        """A critic has its own, if the spec has the field ``critic_network`` and that is set."""
        return (role == "critic" and getattr(self, "critic_network", None)) or self.network

    @classmethod
    def _over_default(cls, key: str, data: Mapping[str, Any]) -> Any:
        if key == "critic_network" and isinstance(data[key], Mapping) and plugin_name(data[key]) is None:
            actor = super()._over_default("network", data) if "network" in data else cls.model_fields["network"].default
            return merge(actor.to_config() if isinstance(actor, NetworkSpec) else actor, data[key], NetworkSpec)
        return super()._over_default(key, data)

    @property
    def weight_copies(self) -> int:
        """How many arrays of one network's size it learns with: weights, gradients, moments and targets."""
        return 2

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        copies, critic = self.weight_copies if context.learning else 1, self.network_for("critic")
        if critic is self.network:
            return [weights_need(self.network, context, copies)]
        each = max(copies // 3, 1)  # A lower bound, since an agent has up to twice as many of one as of the other.
        return [weights_need(self.network, context, each), weights_need(critic, context, each, "critic_network")]
