from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from rlframe import NetworkShape, NetworkSpec, option

if TYPE_CHECKING:
    from torch import nn


class MLP(NetworkSpec):
    """Fully connected layers on the flattened observation, and on the action for a Q-function."""

    hidden: tuple[Annotated[int, Field(ge=1, le=16_384)], ...] = option(
        [64, 64], "The width of each hidden layer; none gives a linear function.", max_length=64
    )
    activation: Literal["tanh", "relu", "elu", "silu", "gelu"] = option("tanh", "Follows each hidden layer.")

    def build(self, shape: NetworkShape) -> nn.Module:
        from .mlp import Perceptron

        return Perceptron(shape, self.hidden, self.activation)
