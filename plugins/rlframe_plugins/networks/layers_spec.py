"""Three settings of one architecture: convolutions on each image, then fully connected layers on everything."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from rlframe import NetworkShape, NetworkSpec, option

if TYPE_CHECKING:
    from torch import nn

Size = Annotated[int, Field(ge=1, le=16_384)]
Convolutions = tuple[tuple[Size, Size, Size], ...]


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


class CNN(Auto):
    """Convolutions on an image or a stack of frames, then fully connected layers (Mnih et al., 2015)."""

    replayable = True

    hidden: tuple[Size, ...] = option([512], "The width of each layer after the convolutions.", max_length=64)
    features: Size | None = option(None, "Reduces the image to this many numbers first; null keeps them all.")

    def build(self, shape: NetworkShape) -> nn.Module:
        from .layers import Convolutional, Perceptron

        return Perceptron(shape, self, Convolutional(shape.observations.shape, self))
