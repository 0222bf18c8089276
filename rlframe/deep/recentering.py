"""Keeps a network's function when the statistics of its observations move, as PopArt does for targets.

A first layer computes W(o − μ)/σ + b. With new statistics μ' and σ', that stays as it was if

    b ← b + W(μ' − μ)/σ,   W ← Wσ'/σ
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlframe.deep.normalization import CLIP, ObservationNormalizer
from rlframe.interfaces.records import Array

MOST_STRETCH = 2.0
"""Of a weight, in one move. A coordinate that was constant so far has a σ near 0, and its weights would explode."""


def input_layers(modules: list[nn.Module], run: Callable[[Tensor], object], obs: Tensor) -> list[nn.Linear]:
    """The linear layers of ``modules``, with a bias, that get the observations themselves in ``run(obs)``."""
    found: dict[nn.Linear, None] = {}

    def look(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        if inputs and torch.equal(inputs[0], obs.flatten(1)):
            found[layer] = None

    linear = (layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear))
    hooks = [layer.register_forward_pre_hook(look) for layer in linear if layer.bias is not None]
    run(obs)
    for hook in hooks:
        hook.remove()
    return list(found)


@torch.no_grad()
def update_and_recenter(normalizer: ObservationNormalizer, obs: Array, layers: list[nn.Linear]) -> None:
    """Merge ``obs`` into the statistics, and make up for their move in each layer that is trained."""
    shift, scale = normalizer.shift.clone(), normalizer.scale.clone()
    normalizer.update(obs)
    moved = ((normalizer.shift - shift) * scale).clamp(-CLIP, CLIP).flatten()
    stretch = (scale / normalizer.scale).clamp(1 / MOST_STRETCH, MOST_STRETCH).flatten()
    for layer in layers:
        if all(isinstance(x, nn.Parameter) and x.requires_grad for x in (layer.weight, layer.bias)):
            layer.bias.add_(layer.weight @ moved)
            layer.weight.mul_(stretch)
