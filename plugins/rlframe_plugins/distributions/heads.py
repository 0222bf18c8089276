"""From a network's outputs to distributions over actions."""

import math
from typing import Self

import torch
from torch import Tensor, distributions, nn
from torch.nn.functional import softplus

from rlframe.deep import Categorical, Gaussian, Head, MultiCategorical
from rlframe.spaces import Actions

EDGE = 1e-6
"""How far inside its bounds an action counts as lying, since the density at a bound is 0."""


class SoftmaxHead(Head):
    transient = ("counts",)

    def __init__(self, actions: Actions) -> None:
        super().__init__(actions.n)
        self.counts = actions.counts if actions.kind == "multi_discrete" else None

    def forward(self, output: Tensor, mask: Tensor | None = None) -> Categorical | MultiCategorical:
        return Categorical(output, mask) if self.counts is None else MultiCategorical(output, self.counts, mask)


class GaussianHead(Head):
    def __init__(self, size: int, log_std: float) -> None:
        super().__init__(size)
        self.log_std = nn.Parameter(torch.full((size,), log_std))

    def forward(self, output: Tensor, mask: Tensor | None = None) -> Gaussian:
        return Gaussian(output, self.log_std)


class Beta:
    """Actions [...,K] are 2x − 1, for independent x ~ Beta(α, β). The mean stands in for the mode, as in the paper."""

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self.alpha, self.beta = alpha, beta

    @property
    def unit(self) -> distributions.Beta:
        """The distribution of x."""
        return distributions.Beta(self.alpha, self.beta, validate_args=False)

    def sample(self) -> Tensor:
        return 2 * self.unit.sample() - 1

    def mode(self) -> Tensor:
        return (self.alpha - self.beta) / (self.alpha + self.beta)

    def log_prob(self, action: Tensor) -> Tensor:
        log_density: Tensor = self.unit.log_prob(((action + 1) / 2).clamp(EDGE, 1 - EDGE))
        return (log_density - math.log(2)).sum(-1)

    def entropy(self) -> Tensor:
        entropy: Tensor = self.unit.entropy()
        return (entropy + math.log(2)).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return distributions.kl_divergence(self.unit, other.unit).sum(-1)

    def frozen(self) -> Self:
        return type(self)(self.alpha.detach(), self.beta.detach())


class ReparameterizedBeta:
    """With the implicit gradients of Figurnov et al. (2018)."""

    def __init__(self, beta: Beta) -> None:
        self.beta, self.mode = beta, beta.mode

    def sample(self) -> tuple[Tensor, Tensor]:
        action = 2 * self.beta.unit.rsample() - 1
        return action, self.beta.log_prob(action)


class BetaHead(Head):
    """α and β are 1 + softplus of an output each, so the density has one peak."""

    def __init__(self, size: int, *, reparameterized: bool) -> None:
        super().__init__(2 * size)
        self.reparameterized = reparameterized

    def forward(self, output: Tensor, mask: Tensor | None = None) -> Beta | ReparameterizedBeta:
        beta = Beta(*(1 + softplus(output)).chunk(2, dim=-1))
        return ReparameterizedBeta(beta) if self.reparameterized else beta
