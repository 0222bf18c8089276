"""Stochastic policies as torch modules: ``policy(obs, mask, explore)`` gives actions in the agent's units."""

from typing import Any

from torch import Tensor, nn

from rlframe.deep.distributions import Distribution, Reparameterized, SquashedGaussian


class Head(nn.Module):
    """Turns ``inputs`` outputs of a network, on the last axis, into a distribution over actions."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.inputs = inputs

    def forward(self, output: Tensor, mask: Tensor | None = None) -> Any:
        raise NotImplementedError


class StochasticPolicy(nn.Module):
    """A network, and the head of the ``distribution`` plugin."""

    def __init__(self, network: nn.Module, head: Head) -> None:
        super().__init__()
        self.head, self.network = head, network

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> Distribution:
        distribution: Distribution = self.head(self.network(obs), mask)
        return distribution

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        distribution = self.distribution(obs, mask)
        return distribution.sample() if explore else distribution.mode()


class Outputs(nn.Module):
    """Some of a network's outputs, so that a policy and a critic can share all its other layers."""

    def __init__(self, network: nn.Module, start: int, stop: int) -> None:
        super().__init__()
        self.network, self.start, self.stop = network, start, stop

    def forward(self, obs: Tensor) -> Tensor:
        output: Tensor = self.network(obs)[..., self.start : self.stop]
        return output


class SquashedHead(Head):
    """A squashed Gaussian from two outputs for each coordinate: mean and log standard deviation."""

    def forward(self, output: Tensor, mask: Tensor | None = None) -> SquashedGaussian:
        mean, log_std = output.chunk(2, dim=-1)
        return SquashedGaussian(mean, log_std.clamp(-20, 2))


class SquashedPolicy(nn.Module):
    """Actions in [−1,1] through which gradients flow. By default they are those of a ``SquashedHead``."""

    def __init__(self, network: nn.Module, head: Head | None = None) -> None:
        super().__init__()
        self.head, self.network = head or SquashedHead(0), network

    def distribution(self, obs: Tensor) -> Reparameterized:
        distribution: Reparameterized = self.head(self.network(obs))
        return distribution

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        distribution = self.distribution(obs)
        return distribution.sample()[0] if explore else distribution.mode()
