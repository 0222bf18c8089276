"""Optimisers in a form that the executor can replay: the skeleton of one, and a wrapper for torch's own."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, ClassVar

import torch
from torch import Tensor

from rlframe.interfaces.state import State, Stateful, Unsavable


class Optimizer(Stateful):
    """``minimize`` takes the gradient as one vector, lets ``adjust`` change it, and hands it to ``step``.

    A subclass names its ``moments`` and writes ``move``. The parameters become views of one flat tensor. As in
    torch's optimisers, a parameter rests while it is frozen, and is followed if ``p.data`` is replaced.
    """

    moments: ClassVar[tuple[str, ...]] = ()
    """The names of the numbers that it keeps for each weight, such as a running mean. They start at 0."""
    transient: ClassVar[tuple[str, ...]] = ("parameters", "left_out", "blocks", "sizes")

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, max_norm: float | None = None) -> None:
        given = list(dict.fromkeys(parameters))
        trained = [parameter for parameter in given if parameter.requires_grad]
        self.left_out = [parameter for parameter in given if not parameter.requires_grad]
        # A parameter that another optimiser has moved must stay where that one expects it.
        self.order = sorted(range(len(trained)), key=lambda index: hasattr(trained[index], "is_flat"))
        self.parameters = [trained[index] for index in self.order]
        own = [parameter for parameter in trained if not hasattr(parameter, "is_flat")]
        shared = self.parameters[len(own) :]
        self.blocks = ([flatten(own)] if own else []) + [parameter.detach().view(-1) for parameter in shared]
        self.sizes = ([[p.numel() for p in own]] if own else []) + [[parameter.numel()] for parameter in shared]
        self.lr, self.max_norm = lr, max_norm
        for name in self.moments:
            setattr(self, name, [torch.zeros_like(block) for block in self.blocks])

    def minimize(self, loss: Tensor) -> Tensor:
        """One step down the gradient of ``loss``. Returns the gradient's norm before clipping."""
        if any(parameter.requires_grad for parameter in self.left_out):
            raise ValueError(
                "a parameter that was frozen when its optimiser was made now needs a gradient; "
                "make the optimiser first, and freeze the parameter after that"
            )
        live = [index for index, parameter in enumerate(self.parameters) if parameter.requires_grad]
        gradient = flat_gradient(loss, [self.parameters[index] for index in live]) if live else loss.new_zeros(0)
        with torch.no_grad():
            norm = self.adjust(gradient)
            self.step(gradient, live)
        return norm

    def adjust(self, gradient: Tensor) -> Tensor:
        """Change the gradient in place before the step, here by clipping it to ``max_norm``. Returns its norm."""
        norm = gradient.dot(gradient).sqrt()
        if self.max_norm is not None:
            gradient *= (self.max_norm / (norm + 1e-6)).clamp(max=1)
        return norm

    def step(self, gradient: Tensor, live: list[int]) -> None:
        """Move the parameters with these indices, given their flat gradient, which may be overwritten."""
        for piece in zip(*self.pieces(gradient, live), strict=True) if live else ():
            self.move(*piece)

    move: Callable[..., None]
    """``move(weight, gradient, *moments)``: the update rule, in place, on flat tensors of one length."""

    def load_state_dict(self, state: State) -> None:
        """One that was made again in mid-run had its moments in other pieces."""
        order = list(self.order)
        super().load_state_dict(state)
        if self.order != order:
            raise Unsavable("an optimiser was made again in mid-run for other parameters; make it once, in setup")
        for name in self.moments:
            if len(saved := getattr(self, name)) != len(self.blocks):
                setattr(self, name, list(torch.cat(saved).split([len(block) for block in self.blocks])))

    def pieces(self, gradient: Tensor, live: list[int], *, apart: bool = False) -> list[list[Tensor]]:
        """Matching lists of weights, gradients and each moment: by block if that can be, else by parameter."""
        moments = [getattr(self, name) for name in self.moments]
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


class TorchOptimizer(Optimizer):
    """Any of ``torch.optim``: ``TorchOptimizer(parameters, lr, max_norm, torch.optim.NAdam, eps=1e-6)``.

    It replays if torch's step reads no tensor's value, as with ``fused=True``. Otherwise the update runs eagerly.
    """

    transient = (*Optimizer.transient, "weights", "gradients")

    def __init__(
        self, parameters: Iterable[Tensor], lr: Tensor, max_norm: float | None, make: Any, **options: Any
    ) -> None:
        super().__init__(parameters, lr, max_norm)
        self.weights = [parameter.detach() for parameter in self.parameters]
        """The same memory, with gradients that stay in place, so that a step changes nothing but tensors."""
        self.gradients = [torch.zeros_like(weight) for weight in self.weights]
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight.grad = gradient
        self.inner: torch.optim.Optimizer = make(self.weights, lr=lr, **options)

    def step(self, gradient: Tensor, live: list[int]) -> None:
        parts = dict(zip(live, gradient.split([self.weights[index].numel() for index in live]), strict=False))
        for index, (parameter, weight) in enumerate(zip(self.parameters, self.weights, strict=True)):
            if (weight.data_ptr(), weight.stride()) != (parameter.data_ptr(), parameter.stride()):
                weight.data = parameter.data
            wanted = self.gradients[index].copy_(parts[index].view_as(weight)) if index in parts else None
            if (weight.grad is None) != (wanted is None):
                weight.grad = wanted
        self.inner.step()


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
