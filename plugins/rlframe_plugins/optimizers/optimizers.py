"""The update rules of ``torch.optim``'s Adam, AdamW, RMSprop and SGD, on flat tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlframe.deep import Optimizer, adam_step

from .optimizers_spec import SGD, Adam, AdamW, RMSprop


class AdamOptimizer(Optimizer):
    """m ← β₁m + (1 − β₁)g,   v ← β₂v + (1 − β₂)g²,   θ ← θ(1 − αλ) − αm̂ / (√v̂ + ε), with hats for unbiased means"""

    moments = ("mean", "square")
    counts: Tensor | None = None
    """Each parameter's own number of steps, from the first step that one of them missed."""

    def __init__(self, spec: Adam, parameters: Sequence[Tensor], lr: Tensor, max_norm: float | None) -> None:
        super().__init__(parameters, lr, max_norm)
        self.betas, self.eps, self.count = spec.betas or (0.9, 0.999), spec.eps or 1e-8, lr.new_zeros(())
        self.weight_decay = spec.weight_decay if isinstance(spec, AdamW) else 0.0

    def step(self, gradient: Tensor, live: list[int]) -> None:
        if self.counts is None and len(live) < len(self.parameters):
            self.counts = self.count.repeat(len(self.parameters))
        self.count.add_(1)
        if not live:
            return
        for index in live if self.weight_decay else ():
            if self.parameters[index].ndim:  # A bare scalar, such as SAC's temperature, is no weight.
                self.parameters[index].detach().mul_(1 - self.weight_decay * self.lr)
        pieces = self.pieces(gradient, live, apart=self.counts is not None)
        counts = [self.count] * len(pieces[0]) if self.counts is None else [self.counts[i].add_(1) for i in live]
        adam_step(*pieces, counts=counts, lr=self.lr, betas=self.betas, eps=self.eps)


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
