"""Slowly moving copies of networks, for bootstrap targets."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import nn

from rlframe.deep.modes import set_mode, statistics_layers
from rlframe.deep.optimizer import flatten
from rlframe.deep.torch_internals import lerp_all

M = TypeVar("M", bound=nn.Module)


def target_of(network: M) -> M:
    """A copy that takes no gradient, in the mode that ``modes`` gives a target."""
    target = deepcopy(network)
    if trained := [parameter for parameter in target.parameters() if parameter.requires_grad]:
        flatten(trained)  # As in an optimiser, so that one pass moves it all.
    for layer in statistics_layers(target):
        set_mode(layer, False)
    return target.requires_grad_(False)


@torch.no_grad()
def follow(target: nn.Module, network: nn.Module, tau: float) -> None:
    """θ' ← θ' + τ(θ − θ'); τ = 1 copies. Buffers, such as BatchNorm's statistics, are always copied."""
    lerp_all(tuple(target.parameters()), tuple(network.parameters()), tau)
    for kept, current in zip(target.buffers(), network.buffers(), strict=True):
        kept.copy_(current)
