"""Distributions over actions, in closed form. They work on the last axis; ``...`` is any others, such as [B] or [T,B].

``log_prob``, ``entropy`` and ``kl`` are [...], summed over an action's coordinates.
"""

import math
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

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


class SquashedGaussian:
    """tanh of a Gaussian. Actions and densities are in [−1,1] units, whatever the env's bounds."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A reparameterised action [...,K] and its log-probability [...]."""
        noise = torch.randn_like(self.mean) if noise is None else noise
        u = self.mean + self.log_std.exp() * noise
        # log(1 − tanh²u) = 2(log 2 − u − softplus(−2u)), which stays finite where tanh saturates.
        constant = -0.5 * noise.square() - (0.5 * math.log(2 * math.pi) + 2 * math.log(2))
        return u.tanh(), (constant - self.log_std + 2 * (u + softplus(-2 * u))).sum(-1)

    def mode(self) -> Tensor:
        return self.mean.tanh()
