"""The update rules of ``torch.optim.RMSprop`` and ``torch.optim.SGD``. Adam's is ``rlframe.deep.Adam``."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlframe.deep import Optimizer

from .optimizers_spec import SGD, RMSprop


class RMSpropOptimizer(Optimizer):
    """v ← ρv + (1 − ρ)g²,   θ ← θ − αg / (√v + ε)"""

    moments = ("square",)

    def __init__(self, spec: RMSprop, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> None:
        super().__init__(parameters, lr, max_norm)
        self.spec = spec

    def move(self, weight: Tensor, gradient: Tensor, square: Tensor) -> None:
        square.mul_(self.spec.decay).addcmul_(gradient, gradient, value=1 - self.spec.decay)
        # The root of 0, which dead units have, takes several times as long. The floor vanishes beside ε.
        root = square.clamp(min=torch.finfo(square.dtype).tiny).sqrt_()
        weight.addcdiv_(gradient.mul_(self.lr), root.add_(self.spec.eps or 1e-8), value=-1)


class SGDOptimizer(Optimizer):
    """v ← μv + g,   θ ← θ − αv; or, with Nesterov's momentum, θ ← θ − α(g + μv)"""

    moments = ("velocity",)

    def __init__(self, spec: SGD, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> None:
        super().__init__(parameters, lr, max_norm)
        self.spec = spec

    def move(self, weight: Tensor, gradient: Tensor, velocity: Tensor) -> None:
        velocity.mul_(self.spec.momentum).add_(gradient)
        weight -= self.lr * (gradient + self.spec.momentum * velocity if self.spec.nesterov else velocity)
