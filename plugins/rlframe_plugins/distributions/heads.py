"""From a network's outputs to distributions over actions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rlframe.deep import Categorical, Head
from rlframe.spaces import Actions

from .densities import Beta, Gaussian, MultiCategorical, ReparameterizedBeta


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


class BetaHead(Head):
    """α and β are 1 + softplus of an output each, so the density has one peak."""

    def __init__(self, size: int, *, reparameterized: bool) -> None:
        super().__init__(2 * size)
        self.reparameterized = reparameterized

    def forward(self, output: Tensor, mask: Tensor | None = None) -> Beta | ReparameterizedBeta:
        beta = Beta(*(1 + softplus(output)).chunk(2, dim=-1))
        return ReparameterizedBeta(beta) if self.reparameterized else beta
