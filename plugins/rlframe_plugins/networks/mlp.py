import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from rlframe import NetworkShape

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}


class Perceptron(nn.Module):
    def __init__(self, shape: NetworkShape, hidden: tuple[int, ...], activation: str) -> None:
        super().__init__()
        widths = (shape.observations.size + shape.action_size, *hidden, shape.outputs)
        *inner, last = [nn.Linear(*pair) for pair in pairwise(widths)]
        self.layers = nn.Sequential(*[part for layer in inner for part in (layer, ACTIVATIONS[activation]())], last)
        if shape.output_gain is not None:
            for layer in (*inner, last):
                nn.init.orthogonal_(layer.weight, shape.output_gain if layer is last else math.sqrt(2))
                nn.init.zeros_(layer.bias)

    def forward(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        features = obs.flatten(1)
        output: Tensor = self.layers(features if action is None else torch.cat([features, action], dim=1))
        return output
