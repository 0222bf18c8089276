"""Adam and RMSprop, in a form that the executor can replay."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from rlframe.interfaces.state import Stateful


class Optimizer(Stateful, ABC):
    """Works on one flat tensor, of which the parameters become views."""

    transient = ("parameters", "blocks", "lr", "betas", "decay", "eps", "max_norm")

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, eps: float, max_norm: float | None) -> None:
        trained = [parameter for parameter in dict.fromkeys(parameters) if parameter.requires_grad]
        # A parameter that another optimiser has moved must stay where that one expects it.
        shared = [parameter for parameter in trained if hasattr(parameter, "is_flat")]
        own = [parameter for parameter in trained if not hasattr(parameter, "is_flat")]
        self.parameters = own + shared
        self.blocks = ([flatten(own)] if own else []) + [parameter.detach().view(-1) for parameter in shared]
        self.lr, self.eps, self.max_norm = lr, eps, max_norm
        self.square = [torch.zeros_like(block) for block in self.blocks]

    def minimize(self, loss: Tensor) -> Tensor:
        """One step down the gradient of ``loss``, clipped to ``max_norm``. Returns the unclipped norm."""
        gradient = flat_gradient(loss, self.parameters)
        with torch.no_grad():
            norm = gradient.dot(gradient).sqrt()
            if self.max_norm is not None:
                gradient *= (self.max_norm / (norm + 1e-6)).clamp(max=1)
            self._step(list(gradient.split([len(block) for block in self.blocks])))
        return norm

    @abstractmethod
    def _step(self, gradients: list[Tensor]) -> None:
        """Move each block, given its gradient, which may be overwritten."""


class Adam(Optimizer):
    """torch's fused Adam."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Tensor,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        max_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, eps, max_norm)
        self.betas = betas
        self.mean = [torch.zeros_like(block) for block in self.blocks]
        self.count = lr.new_zeros(())

    def _step(self, gradients: list[Tensor]) -> None:
        self.count.add_(1)
        torch._fused_adam_(
            self.blocks,
            gradients,
            self.mean,
            self.square,
            [],
            [self.count] * len(self.blocks),
            lr=self.lr,
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=0.0,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
        )


class RMSprop(Optimizer):
    """The arithmetic of ``torch.optim.RMSprop``, without momentum."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Tensor,
        *,
        decay: float = 0.99,
        eps: float = 1e-8,
        max_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, eps, max_norm)
        self.decay = decay

    def _step(self, gradients: list[Tensor]) -> None:
        for block, square, gradient in zip(self.blocks, self.square, gradients, strict=True):
            square.mul_(self.decay).addcmul_(gradient, gradient, value=1 - self.decay)
            # The root of 0, which dead units have, takes several times as long. The floor vanishes beside eps.
            root = square.clamp(min=torch.finfo(square.dtype).tiny).sqrt_()
            block.addcdiv_(gradient.mul_(self.lr), root.add_(self.eps), value=-1)


def flatten(parameters: Sequence[Tensor]) -> Tensor:
    """Move the parameters into one vector, and return it. Writing to it changes them."""
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
        parameter.is_flat = True  # type: ignore[attr-defined]
    return flat


def flat_gradient(loss: Tensor, parameters: Sequence[Tensor], *, create_graph: bool = False) -> Tensor:
    """The gradient as one vector, in the order of ``flatten``. With ``create_graph`` it can be differentiated."""
    if loss.ndim != 0:
        raise ValueError(f"a loss is one number, but this one has the shape {list(loss.shape)}")
    gradients = torch.autograd.grad(loss, parameters, create_graph=create_graph, materialize_grads=True)
    return torch.cat([part.reshape(-1) for part in gradients])
