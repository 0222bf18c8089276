"""The spec of a neural network."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rlframe.wiring.component import Component

if TYPE_CHECKING:
    from torch import nn

    from rlframe.spaces import Observations

Role = Literal["actor", "critic", "shared", "model"]
"""What a network gives: a policy, values, both at once, or any other prediction."""


@dataclass(frozen=True, kw_only=True)
class NetworkShape:
    """The function that an agent asks a network for."""

    observations: Observations
    """Its input: the env's observations, unless the agent has asked for a network of something else."""
    outputs: int
    role: Role = "actor"
    action_size: int = 0
    """If not 0, the network also takes actions [B,action_size], as a Q-function does."""
    output_gain: float | None = None
    """Asks for orthogonal weights, with this gain in the last layer. None leaves the choice to the network."""


class NetworkSpec(Component):
    kind = "network"

    def least_size(self, shape: NetworkShape) -> tuple[int, int]:
        """For the estimate of memory: at least how many weights it has, and numbers its layers put out for a row."""
        return shape.outputs, shape.outputs

    @abstractmethod
    def build(self, shape: NetworkShape) -> nn.Module:
        """A module from float32 ``obs`` [B,...] (and ``action``, if asked for) to [B,outputs].

        torch's generator is seeded for the call, so plain torch initialisation is reproducible.
        """
