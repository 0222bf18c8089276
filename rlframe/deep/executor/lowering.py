"""Chooses the kernel that repeats one operation: a rule's where there is a faster one, else torch's own."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlframe.deep.executor import choice_kernels, layer_kernels  # noqa: F401  They add their rules.
from rlframe.deep.executor.numpy_kernels import ANY_SIZE, RULES, Calls
from rlframe.deep.executor.randomness import Drawing
from rlframe.deep.executor.recording import Operation, tensors

MAY_OVERWRITE_INPUT = {"add", "sub", "mul", "div", "relu", "tanh", "threshold_backward", "tanh_backward"}
"""Operations whose kernels are still right when the result lies on top of an input."""

# A call costs about 0.4 µs in NumPy and 2 to 4 µs in torch, whose kernels are fused and threaded.
_SMALL = 2**14
_LARGE = 2**18
_THREADED = {"threshold_backward", "tanh_backward", "copy", "_fused_adam", "lerp", "dot"}
"""Beyond ``_LARGE`` elements, several threads in torch beat one in these rules."""
_NUMPY_TYPES = {torch.float32, torch.int64, torch.bool, torch.uint8}
_DIRECT: dict[str, Callable[..., Tensor]] = {
    "relu": partial(torch.clamp_min, min=0.0),
}


def lower(operation: Operation, generator: torch.Generator) -> Calls:
    if operation.random:
        return _random(operation, generator)
    calls = _in_numpy(operation)
    return [_in_torch(operation)] if calls is None else calls


def _in_numpy(operation: Operation) -> Calls | None:
    name, out = operation.name.removesuffix("_"), operation.result
    if (rule := RULES.get(name)) is None or not isinstance(out, Tensor | None):
        return None
    if any(tensor.dtype not in _NUMPY_TYPES for tensor in tensors(out) + operation.inputs()):
        return None
    if name not in ANY_SIZE and out is not None and out.numel() > _SMALL:
        return None
    if name in _THREADED and operation.inputs()[0].numel() > _LARGE and torch.get_num_threads() > 1:
        return None
    array, args, kwargs = tree_map_only(Tensor, Tensor.numpy, (out, operation.args, operation.kwargs))
    try:
        inspect.signature(rule).bind(array, *args, **kwargs)
    except TypeError:  # An overload or an option that the rule does not know.
        return None
    return rule(array, *args, **kwargs)


def _in_torch(operation: Operation) -> Callable[[], Any]:
    function, args, kwargs, outs = operation.function, operation.args, operation.kwargs, operation.result
    if function._schema.is_mutable and not operation.creates():
        return partial(function._op, *args, **kwargs)
    if operation.name in _DIRECT and not kwargs:
        return partial(_DIRECT[operation.name], *args, out=outs)
    outs = outs if isinstance(outs, tuple) else (outs,)
    wanted = [(declared.name, declared.type) for declared in function._schema.arguments]
    for name in function.overloadpacket.overloads():
        variant = getattr(function.overloadpacket, name)
        targets = [declared.name for declared in variant._schema.arguments if declared.is_out]
        others = [(declared.name, declared.type) for declared in variant._schema.arguments if not declared.is_out]
        if others == wanted and len(targets) == len(outs) and all(isinstance(out, Tensor) for out in outs):
            return partial(variant._op, *args, **kwargs, **dict(zip(targets, outs, strict=True)))
    return partial(_copying, partial(function._op, *args, **kwargs), tensors(outs))


def _copying(compute: Callable[[], Any], outs: list[Tensor]) -> None:
    for out, value in zip(outs, tensors(compute()), strict=True):
        out.copy_(value)


def _random(operation: Operation, generator: torch.Generator) -> Calls:
    """Draw from the executor's generator, exactly as the eager call does."""
    fill = {"rand": Tensor.uniform_, "randn": Tensor.normal_}.get(operation.name.removesuffix("_like"))
    if fill:
        return [partial(fill, operation.result, generator=generator)]
    call = _in_torch(operation)

    def draw() -> None:
        with Drawing(generator):
            call()

    return [draw]
