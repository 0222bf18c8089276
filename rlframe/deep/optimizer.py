"""Adam, in a form that the executor can replay."""

from collections.abc import Iterable

import torch
from torch import Tensor

from rlframe.interfaces.state import Stateful


class Adam(Stateful):
    """torch's fused Adam on one flat tensor, of which the parameters become views."""

    transient = ("parameters", "blocks", "lr", "betas", "eps", "max_norm")

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Tensor,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        max_norm: float | None = None,
    ) -> None:
        trained = [parameter for parameter in dict.fromkeys(parameters) if parameter.requires_grad]
        # A parameter that another optimiser has moved must stay where that one expects it.
        shared = [parameter for parameter in trained if hasattr(parameter, "is_flat")]
        own = [parameter for parameter in trained if not hasattr(parameter, "is_flat")]
        self.parameters = own + shared
        self.blocks = ([_flatten(own)] if own else []) + [parameter.detach().view(-1) for parameter in shared]
        self.lr, self.betas, self.eps, self.max_norm = lr, betas, eps, max_norm
        self.mean = [torch.zeros_like(block) for block in self.blocks]
        self.square = [torch.zeros_like(block) for block in self.blocks]
        self.count = lr.new_zeros(())

    def minimize(self, loss: Tensor) -> Tensor:
        """One step down the gradient of ``loss``, clipped to ``max_norm``. Returns the unclipped norm."""
        if loss.ndim != 0:
            raise ValueError(f"a loss is one number, but this one has the shape {list(loss.shape)}")
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            gradient = torch.cat([part.reshape(-1) for part in gradients])
            norm = gradient.dot(gradient).sqrt()
            if self.max_norm is not None:
                gradient *= (self.max_norm / (norm + 1e-6)).clamp(max=1)
            self.count.add_(1)
            torch._fused_adam_(
                self.blocks,
                list(gradient.split([len(block) for block in self.blocks])),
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
        return norm


def _flatten(parameters: list[Tensor]) -> Tensor:
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
        parameter.is_flat = True  # type: ignore[attr-defined]
    return flat
