"""Distributions over actions, in closed form. They work on the last axis; ``...`` is any others, such as [B] or [T,B].

``log_prob``, ``entropy`` and ``kl`` are [...], summed over an action's coordinates.
"""

import math
from collections.abc import Sequence
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_EXCLUDED = -1e30
"""The score of a masked action, below any real one. It is finite so that its share of the entropy is 0, not NaN."""


class Distribution(Protocol):
    def sample(self) -> Tensor: ...
    def mode(self) -> Tensor: ...
    def log_prob(self, action: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...

    def kl(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""

    def frozen(self) -> Self:
        """A copy that neither gradients nor later changes to the weights reach."""


class Reparameterized(Protocol):
    """On [−1,1], with samples through which gradients flow to its parameters."""

    def sample(self) -> tuple[Tensor, Tensor]:
        """An action [...,K] and its log-probability [...]."""

    def mode(self) -> Tensor: ...


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Logits or action values [...,A] in which the actions that are not allowed can never win."""
    return scores if mask is None else scores.masked_fill(~mask, _EXCLUDED)


class Categorical:
    """Actions [...] from logits [...,A]."""

    def __init__(self, logits: Tensor, mask: Tensor | None = None) -> None:
        self.logits = masked(logits, mask)
        self.log_probs = self.logits.log_softmax(-1)

    def sample(self) -> Tensor:
        gumbel = -(-torch.rand_like(self.logits).clamp(min=1e-20).log()).log()
        return (self.logits + gumbel).argmax(-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action[..., None]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)

    def frozen(self) -> Self:
        return type(self)(self.logits.detach())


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


class SquashedGaussian:
    """tanh of a Gaussian. Actions and densities are in [−1,1] units, whatever the env's bounds."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A reparameterised action [...,K] and its log-probability [...]."""
        noise = torch.randn_like(self.mean) if noise is None else noise
        u = self.mean + self.log_std.exp() * noise
        # log(1 − tanh²u) = 2(log 2 − u − softplus(−2u)), which stays finite where tanh saturates.
        constant = -0.5 * noise.square() - (_HALF_LOG_2PI + 2 * math.log(2))
        return u.tanh(), (constant - self.log_std + 2 * (u + softplus(-2 * u))).sum(-1)

    def mode(self) -> Tensor:
        return self.mean.tanh()
