"""Adam and RMSprop, in a form that the executor can replay."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from rlframe.deep.torch_internals import adam_step
from rlframe.interfaces.state import Stateful


class Optimizer(Stateful, ABC):
    """Works on one flat tensor, of which the parameters become views.

    As in torch's optimisers, a parameter rests while it is frozen, and is followed if ``p.data`` is replaced.
    """

    transient = ("parameters", "left_out", "blocks", "sizes", "lr", "betas", "decay", "eps", "max_norm")

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, eps: float, max_norm: float | None) -> None:
        given = list(dict.fromkeys(parameters))
        trained = [parameter for parameter in given if parameter.requires_grad]
        self.left_out = [parameter for parameter in given if not parameter.requires_grad]
        # A parameter that another optimiser has moved must stay where that one expects it.
        shared = [parameter for parameter in trained if hasattr(parameter, "is_flat")]
        own = [parameter for parameter in trained if not hasattr(parameter, "is_flat")]
        self.parameters = own + shared
        self.blocks = ([flatten(own)] if own else []) + [parameter.detach().view(-1) for parameter in shared]
        self.sizes = ([[p.numel() for p in own]] if own else []) + [[parameter.numel()] for parameter in shared]
        self.lr, self.eps, self.max_norm = lr, eps, max_norm
        self.square = [torch.zeros_like(block) for block in self.blocks]

    def minimize(self, loss: Tensor) -> Tensor:
        """One step down the gradient of ``loss``, clipped to ``max_norm``. Returns the unclipped norm."""
        if any(parameter.requires_grad for parameter in self.left_out):
            raise ValueError(
                "a parameter that was frozen when its optimiser was made now needs a gradient; "
                "make the optimiser first, and freeze the parameter after that"
            )
        live = [index for index, parameter in enumerate(self.parameters) if parameter.requires_grad]
        gradient = flat_gradient(loss, [self.parameters[index] for index in live]) if live else loss.new_zeros(0)
        with torch.no_grad():
            norm = gradient.dot(gradient).sqrt()
            if self.max_norm is not None:
                gradient *= (self.max_norm / (norm + 1e-6)).clamp(max=1)
            self._step(gradient, live)
        return norm

    @abstractmethod
    def _step(self, gradient: Tensor, live: list[int]) -> None:
        """Move the parameters with these indices, given their flat gradient, which may be overwritten."""

    def _parts(
        self, gradient: Tensor, live: list[int], *moments: list[Tensor], apart: bool = False
    ) -> list[list[Tensor]]:
        """Matching lists of weights, gradients and each moment: by block if that can be, else by parameter."""
        if not (apart or len(live) < len(self.parameters)) and self._in_blocks():
            return [self.blocks, list(gradient.split([len(block) for block in self.blocks])), *moments]
        parameters = [self.parameters[index] for index in live]
        for parameter in parameters:
            if not parameter.is_contiguous():
                parameter.data = parameter.contiguous()
        split = [[x for block, n in zip(each, self.sizes, strict=True) for x in block.split(n)] for each in moments]
        return [
            [parameter.detach().view(-1) for parameter in parameters],
            list(gradient.split([parameter.numel() for parameter in parameters])),
            *([parts[index] for index in live] for parts in split),
        ]

    def _in_blocks(self) -> bool:
        """Whether every parameter still lies where it was put."""
        homes = [
            block.data_ptr() + start * block.itemsize
            for block, sizes in zip(self.blocks, self.sizes, strict=True)
            for start in accumulate(sizes[:-1], initial=0)
        ]
        return all(p.data_ptr() == home and p.is_contiguous() for p, home in zip(self.parameters, homes, strict=True))


class Adam(Optimizer):
    """torch's fused Adam."""

    counts: Tensor | None = None
    """Each parameter's own number of steps, from the first step that one of them missed."""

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

    def _step(self, gradient: Tensor, live: list[int]) -> None:
        if self.counts is None and len(live) < len(self.parameters):
            self.counts = self.count.repeat(len(self.parameters))
        self.count.add_(1)
        if not live:
            return
        parts = self._parts(gradient, live, self.mean, self.square, apart=self.counts is not None)
        counts = [self.count] * len(parts[0]) if self.counts is None else [self.counts[i].add_(1) for i in live]
        adam_step(*parts, counts=counts, lr=self.lr, betas=self.betas, eps=self.eps)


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

    def _step(self, gradient: Tensor, live: list[int]) -> None:
        for weight, slope, square in zip(*self._parts(gradient, live, self.square), strict=True) if live else ():
            square.mul_(self.decay).addcmul_(slope, slope, value=1 - self.decay)
            # The root of 0, which dead units have, takes several times as long. The floor vanishes beside eps.
            root = square.clamp(min=torch.finfo(square.dtype).tiny).sqrt_()
            weight.addcdiv_(slope.mul_(self.lr), root.add_(self.eps), value=-1)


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
