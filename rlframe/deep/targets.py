"""Slowly moving copies of networks, for bootstrap targets."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import nn

from rlframe.deep.optimizer import flatten

M = TypeVar("M", bound=nn.Module)


def target_of(network: M) -> M:
    """A copy that takes no gradient. What is trained lies in one piece in it, as it does in an optimiser."""
    target = deepcopy(network)
    if trained := [parameter for parameter in target.parameters() if parameter.requires_grad]:
        flatten(trained)
    return target.requires_grad_(False).eval()


@torch.no_grad()
def follow(target: nn.Module, network: nn.Module, tau: float) -> None:
    """θ' ← θ' + τ(θ − θ'); τ = 1 copies. Buffers, such as BatchNorm's statistics, are always copied."""
    mine, theirs = tuple(target.parameters()), tuple(network.parameters())
    if tau == 1:
        torch._foreach_copy_(mine, theirs)
    else:
        torch._foreach_lerp_(mine, theirs, tau)
    for kept, current in zip(target.buffers(), network.buffers(), strict=True):
        kept.copy_(current)
