"""The settings of every deep agent. They are apart from ``rlframe.deep`` so that configs validate without torch."""

from collections.abc import Iterable

from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, weights_need
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import option


class DeepSpec(AgentSpec):
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: Schedule = option(3e-4, "Adam's learning rate.")
    network: NetworkSpec = option("auto", "The architecture of every network of the agent.")
    normalize_obs: bool = option(False, "Standardise observations by their running mean and variance.")

    @property
    def weight_copies(self) -> int:
        """How many arrays of one network's size it learns with: weights, gradients, moments and targets."""
        return 2

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        return [weights_need(self.network, context, self.weight_copies if context.learning else 1)]
