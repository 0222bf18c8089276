from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from rlframe import InputError, OptimizerSpec, option

if TYPE_CHECKING:
    from torch import Tensor

    from rlframe.deep import Optimizer

Rate = Annotated[float, Field(ge=0, lt=1)]


class Adam(OptimizerSpec):
    """Adam (Kingma and Ba, 2015): each weight's step is its mean gradient over its root mean square gradient."""

    replayable = True

    betas: tuple[Rate, Rate] | None = option(None, "The decays of the two means; null is the agent's, or [0.9,0.999].")
    eps: float | None = option(None, "Added to the root mean square; null is the agent's, or 1e-8.", gt=0)

    def build(self, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> Optimizer:
        from .optimizers import AdamOptimizer

        return AdamOptimizer(self, parameters, lr, max_norm)


class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    replayable = True

    weight_decay: float = option(0.01, "Each step shrinks the weights by this times the learning rate.", ge=0)


class RMSprop(OptimizerSpec):
    """RMSprop (Tieleman and Hinton, 2012): each weight's step is its gradient over its root mean square gradient."""

    replayable = True

    decay: Rate = option(0.99, "The decay of the mean square.")
    eps: float | None = option(None, "Added to the root mean square; null is the agent's, or 1e-8.", gt=0)

    def build(self, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> Optimizer:
        from .optimizers import RMSpropOptimizer

        return RMSpropOptimizer(self, parameters, lr, max_norm)


class SGD(OptimizerSpec):
    """Stochastic gradient descent, with or without momentum."""

    replayable = True

    momentum: Rate = option(0.0, "The share of the last step's velocity that is kept.")
    nesterov: bool = option(False, "Look ahead along the velocity (Sutskever et al., 2013).")

    @model_validator(mode="after")
    def _has_a_velocity(self) -> Self:
        if self.nesterov and not self.momentum:
            raise InputError(("nesterov", "needs a momentum above 0"))
        return self

    def build(self, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> Optimizer:
        from .optimizers import SGDOptimizer

        return SGDOptimizer(self, parameters, lr, max_norm)
