"""Several Q-functions that learn the same target, so that the least of them can stand against overestimation."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from rlframe.deep.losses import error


class Critics(nn.ModuleList):
    """Each gives Q(obs, action) as [B] or, called without an action, the values of all actions as [B,A]."""

    def forward(self, obs: Tensor, action: Tensor | None = None) -> list[Tensor]:
        return [critic(obs) if action is None else critic(obs, action).squeeze(1) for critic in self]

    def least(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        least: Tensor = reduce(torch.minimum, self(obs, action))
        return least


def critic_errors(values: Sequence[Tensor], target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of the critics' weighted mean squared errors, and each row's mean absolute error [B], unweighted."""
    errors = torch.stack([error(value, target) for value in values])
    return (weight * errors.square().sum(0)).mean(), errors.abs().mean(0)
