"""The settings of every deep agent. They are apart from ``rlframe.deep`` so that configs validate without torch."""

from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.network import NetworkSpec
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import option


class DeepSpec(AgentSpec):
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    lr: Schedule = option(3e-4, "Adam's learning rate.")
    network: NetworkSpec = option("auto", "The architecture of every network of the agent.")
    normalize_obs: bool = option(False, "Standardise observations by their running mean and variance.")
