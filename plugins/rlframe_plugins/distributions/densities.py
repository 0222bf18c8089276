"""Distributions in closed form, as ``rlframe.deep.Distribution`` describes them. ``...`` is any leading axes."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, distributions

from rlframe.deep import Categorical, masked

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
EDGE = 1e-6
"""How far inside its bounds an action counts as lying, since the density at a bound is 0."""


class MultiCategorical:
    """Actions [...,K] from the logits of K independent choices, side by side. So are their masks."""

    def __init__(self, logits: Tensor, counts: Sequence[int], mask: Tensor | None = None) -> None:
        self.logits, self.counts = masked(logits, mask), counts
        self.choices = [Categorical(part) for part in self.logits.split(list(counts), dim=-1)]

    def sample(self) -> Tensor:
        return torch.stack([choice.sample() for choice in self.choices], dim=-1)

    def mode(self) -> Tensor:
        return torch.stack([choice.mode() for choice in self.choices], dim=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return torch.stack([choice.log_prob(action[..., k]) for k, choice in enumerate(self.choices)]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([choice.entropy() for choice in self.choices]).sum(0)

    def kl(self, other: Self) -> Tensor:
        return torch.stack([ours.kl(theirs) for ours, theirs in zip(self.choices, other.choices, strict=True)]).sum(0)

    def frozen(self) -> Self:
        return type(self)(self.logits.detach(), self.counts)


class Gaussian:
    """Actions [...,K] with independent coordinates; ``log_std`` is [K] or [...,K]."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) * (-self.log_std).exp()
        return -0.5 * z.square().sum(-1) - (self.log_std + _HALF_LOG_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (_HALF_LOG_2PI + 0.5)).sum(-1).expand(self.mean.shape[:-1])

    def kl(self, other: Self) -> Tensor:
        z, widening = (self.mean - other.mean) * (-other.log_std).exp(), self.log_std - other.log_std
        return 0.5 * z.square().sum(-1) + (0.5 * (2 * widening).expm1() - widening).sum(-1)

    def frozen(self) -> Self:
        return type(self)(self.mean.detach(), self.log_std.detach().clone())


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
    """With the gradients of torch's ``rsample``."""

    def __init__(self, beta: Beta) -> None:
        self.beta, self.mode = beta, beta.mode

    def sample(self) -> tuple[Tensor, Tensor]:
        action = 2 * self.beta.unit.rsample() - 1
        return action, self.beta.log_prob(action)
