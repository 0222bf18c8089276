"""Three settings of one architecture: convolutions on each image, then fully connected layers on everything."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from rlframe import InputError, NetworkShape, NetworkSpec, option

if TYPE_CHECKING:
    from torch import nn

Size = Annotated[int, Field(ge=1, le=16_384)]
Convolutions = tuple[tuple[Size, Size, Size], ...]

DEFAULT_CONVOLUTIONS: dict[int, Convolutions] = {
    36: ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    12: ((16, 3, 2), (32, 3, 2)),
    3: ((16, 3, 1),),
    1: ((16, 1, 1),),
}
"""By the least side of an image."""


class Convolution(NamedTuple):
    in_channels: int
    out_channels: int
    kernel: int
    stride: int
    outputs: int
    """The numbers that it puts out for one image."""


class MLP(NetworkSpec):
    """Fully connected layers on the flattened observation, and on the action for a Q-function."""

    replayable = True

    hidden: tuple[Size, ...] = option([64, 64], "The width of each hidden layer; it may be empty.", max_length=64)
    activation: Literal["tanh", "relu", "elu", "silu", "gelu"] | None = option(
        None, "Follows each hidden layer; null is tanh for on-policy agents without images, else relu."
    )
    layer_norm: bool = option(False, "Normalise each fully connected hidden layer before its activation.")

    def build(self, shape: NetworkShape) -> nn.Module:
        from .layers import Perceptron

        return Perceptron(shape, self)

    def least_size(self, shape: NetworkShape) -> tuple[int, int]:
        return self._size_from(shape.observations.size, shape)

    def _size_from(self, features: int, shape: NetworkShape) -> tuple[int, int]:
        """The weights of the fully connected layers, and the numbers that they put out for one row."""
        widths = (features + shape.action_size, *self.hidden, shape.outputs)
        return sum((before + 1) * after for before, after in pairwise(widths)), sum(widths[1:])


class Auto(MLP):
    """Fits any space, Dict and Tuple too: convolutions on each image in it, then fully connected layers on all."""

    replayable = True

    convolutions: Convolutions | None = option(
        None, "[channels, kernel, stride] for each layer; null chooses by the size of the image.", max_length=64
    )
    features: Size | None = option(256, "Each image is reduced to this many numbers; null keeps them all.")

    def build(self, shape: NetworkShape) -> nn.Module:
        from .layers import Perceptron, encoder

        return Perceptron(shape, self, encoder(shape.observations, self))

    def convolutions_on(self, image: tuple[int, ...]) -> Iterator[Convolution]:
        """The layers for an image of this shape."""
        from rlframe.spaces import image_sides

        if not 2 <= len(image) <= 4:
            problem = f"cnn needs one Box with 2 to 4 axes, but observations have the shape {list(image)}; use auto"
            raise InputError(("agent.network", problem))
        sides = image_sides(image)
        channels = math.prod(image) // math.prod(sides)
        default = next(layers for side, layers in DEFAULT_CONVOLUTIONS.items() if min(sides) >= side)
        for index, (width, kernel, stride) in enumerate(default if self.convolutions is None else self.convolutions):
            if kernel > min(sides):
                problem = f"the kernel of {kernel} is larger than its input, {sides[0]}x{sides[1]}"
                raise InputError((f"agent.network.convolutions.{index}", problem))
            sides = tuple((side - kernel) // stride + 1 for side in sides)
            yield Convolution(channels, width, kernel, stride, width * math.prod(sides))
            channels = width

    def least_size(self, shape: NetworkShape) -> tuple[int, int]:
        features, weights, outputs = shape.observations.size, 0, 0
        for image in self._images(shape):
            layers = list(self.convolutions_on(image))
            weights += sum((layer.in_channels * layer.kernel**2 + 1) * layer.out_channels for layer in layers)
            outputs += sum(layer.outputs for layer in layers)
            left = layers[-1].outputs if layers else math.prod(image)
            if self.features:
                weights, outputs, left = weights + (left + 1) * self.features, outputs + self.features, self.features
            features += left - math.prod(image)
        more_weights, more_outputs = self._size_from(features, shape)
        return weights + more_weights, outputs + more_outputs

    def _images(self, shape: NetworkShape) -> list[tuple[int, ...]]:
        return [part.space.shape or () for part in shape.observations.parts if part.is_image]


class CNN(Auto):
    """Convolutions on an image or a stack of frames, then fully connected layers (Mnih et al., 2015)."""

    replayable = True

    hidden: tuple[Size, ...] = option([512], "The width of each layer after the convolutions.", max_length=64)
    features: Size | None = option(None, "Reduces the image to this many numbers first; null keeps them all.")

    def build(self, shape: NetworkShape) -> nn.Module:
        from .layers import Convolutional, Perceptron

        return Perceptron(shape, self, Convolutional(shape.observations.shape, self))

    def _images(self, shape: NetworkShape) -> list[tuple[int, ...]]:
        return [shape.observations.shape]
