"""Policies as torch modules: ``policy(obs, mask, explore)`` gives actions in the agent's units."""

import torch
from torch import Tensor, nn

from rlframe.deep.distributions import Categorical, Distribution, Gaussian, MultiCategorical, SquashedGaussian
from rlframe.spaces import Actions


class StochasticPolicy(nn.Module):
    """Softmax over discrete actions; for continuous ones a Gaussian whose spread ignores the state."""

    def __init__(self, network: nn.Module, actions: Actions, log_std: float = 0.0) -> None:
        super().__init__()
        self.network, self.kind, self.counts = network, actions.kind, actions.counts
        if actions.continuous:
            self.log_std = nn.Parameter(torch.full(actions.shape, log_std))

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> Distribution:
        return self.head(self.network(obs), mask)

    def head(self, output: Tensor, mask: Tensor | None = None) -> Distribution:
        """The distribution that the network's ``output`` stands for."""
        if self.kind == "discrete":
            return Categorical(output, mask)
        if self.kind == "multi_discrete":
            return MultiCategorical(output, self.counts, mask)
        return Gaussian(output, self.log_std)

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        distribution = self.distribution(obs, mask)
        return distribution.sample() if explore else distribution.mode()


class Outputs(nn.Module):
    """Some of a network's outputs, so that a policy and a critic can share all its other layers."""

    def __init__(self, network: nn.Module, start: int, stop: int) -> None:
        super().__init__()
        self.network, self.start, self.stop = network, start, stop

    def forward(self, obs: Tensor) -> Tensor:
        output: Tensor = self.network(obs)[:, self.start : self.stop]
        return output


class SquashedPolicy(nn.Module):
    """A squashed Gaussian from a network with two outputs for each coordinate: mean and log spread."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def distribution(self, obs: Tensor) -> SquashedGaussian:
        mean, log_std = self.network(obs).chunk(2, dim=1)
        return SquashedGaussian(mean, log_std.clamp(-20, 2))

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        distribution = self.distribution(obs)
        return distribution.sample()[0] if explore else distribution.mode()
