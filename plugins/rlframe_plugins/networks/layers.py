import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from rlframe import NetworkShape
from rlframe.spaces import Observations, Part, has_channels_last

from .layers_spec import MLP, Auto

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}


class Perceptron(nn.Module):
    def __init__(self, shape: NetworkShape, spec: MLP, encoder: "Convolutional | Parts | None" = None) -> None:
        super().__init__()
        self.encoder = encoder
        orthogonal = shape.output_gain is not None
        activation = spec.activation or ("tanh" if orthogonal and encoder is None else "relu")
        features = shape.observations.size if encoder is None else encoder.size
        widths = (features + shape.action_size, *spec.hidden)
        self.layers = nn.Sequential()
        for before, after in pairwise(widths):
            norm = [nn.LayerNorm(after)] if spec.layer_norm else []
            self.layers.extend([nn.Linear(before, after), *norm, ACTIVATIONS[activation]()])
        self.layers.append(last := nn.Linear(widths[-1], shape.outputs))
        if shape.output_gain is not None:
            for layer in self.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                    nn.init.orthogonal_(layer.weight, shape.output_gain if layer is last else math.sqrt(2))
                    nn.init.zeros_(layer.bias)

    def forward(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        features = obs.flatten(1) if self.encoder is None else self.encoder(obs)
        output: Tensor = self.layers(features if action is None else torch.cat([features, action], dim=1))
        return output


class Convolutional(nn.Module):
    """From images [H,W], [C,H,W] or [H,W,C], or stacks [K,...] of the last two, to features [B,size]."""

    def __init__(self, shape: tuple[int, ...], spec: Auto) -> None:
        super().__init__()
        self.layers, self.size = nn.Sequential(), math.prod(shape)
        for layer in spec.convolutions_on(shape):
            convolution = nn.Conv2d(layer.in_channels, layer.out_channels, layer.kernel, layer.stride)
            self.layers.extend([convolution, nn.ReLU(inplace=True)])
            self.size = layer.outputs
        self.layers.append(nn.Flatten())
        self.shape, self.channels_last = shape, has_channels_last(shape)
        if spec.features:
            self.layers.extend([nn.Linear(self.size, spec.features), nn.ReLU()])
            self.size = spec.features

    def forward(self, obs: Tensor) -> Tensor:
        image = obs.reshape(-1, *self.shape)
        image = image.movedim(-1, -3) if self.channels_last else image
        image = image[:, None] if len(self.shape) == 2 else image.flatten(1, -3)
        features: Tensor = self.layers(image.contiguous(memory_format=torch.channels_last))  # Saves reorderings.
        return features


class Parts(nn.Module):
    """Cuts a flat observation into its parts, and encodes the images among them."""

    def __init__(self, parts: list[Part], spec: Auto) -> None:
        super().__init__()
        self.widths = [part.width for part in parts]
        encoders = [Convolutional(part.space.shape or (), spec) if part.is_image else None for part in parts]
        self.encoders = nn.ModuleList(encoder or nn.Identity() for encoder in encoders)
        self.size = sum(each.size if each else width for each, width in zip(encoders, self.widths, strict=True))

    def forward(self, obs: Tensor) -> Tensor:
        columns = obs.split(self.widths, dim=1)
        return torch.cat([encode(part) for encode, part in zip(self.encoders, columns, strict=True)], dim=1)


def encoder(observations: Observations, spec: Auto) -> Convolutional | Parts | None:
    parts = observations.parts
    if not any(part.is_image for part in parts):
        return None
    return Parts(parts, spec) if len(parts) > 1 else Convolutional(parts[0].space.shape or (), spec)
