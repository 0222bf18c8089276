"""Chooses the kernel that repeats one operation: a rule's where there is a faster one, else torch's own."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tag, Tensor

from rlframe.deep.executor import choice_kernels, layer_kernels  # noqa: F401  They add their rules.
from rlframe.deep.executor.numpy_kernels import ANY_SIZE, ANY_TYPE, RULES, Calls
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, map_tensors, tensors
from rlframe.deep.torch_internals import direct, schema

MAY_OVERWRITE_INPUT = {"add", "sub", "mul", "div", "relu", "tanh", "threshold_backward", "tanh_backward"}
"""Operations whose kernels are still right when the result lies on top of an input."""

# A call costs about 0.4 µs in NumPy and 2 to 4 µs in torch, whose kernels are fused and threaded.
_SMALL = 2**14
_LARGE = 2**18
_THREADED = {"threshold_backward", "tanh_backward", "copy", "_fused_adam", "lerp", "dot"}
"""Beyond ``_LARGE`` elements, several threads in torch beat one in these rules."""
_NUMPY_TYPES = {torch.float32, torch.int64, torch.bool, torch.uint8}
_DIRECT: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda out, x: torch.clamp_min(x, 0, out=out),
    "clone": Tensor.copy_,
    "_to_copy": Tensor.copy_,
}
"""These have no kernel of their own that writes into given memory. This is what torch runs for them."""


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
    if name not in ANY_TYPE and any(tensor.dtype != torch.float32 for tensor in operation.inputs()):
        return None
    if name not in ANY_SIZE and out is not None and out.numel() > _SMALL:
        return None
    if name in _THREADED and operation.inputs()[0].numel() > _LARGE and torch.get_num_threads() > 1:
        return None
    array, args, kwargs = map_tensors(Tensor.numpy, (out, operation.args, operation.kwargs))
    try:
        inspect.signature(rule).bind(array, *args, **kwargs)
    except TypeError:  # An overload or an option that the rule does not know.
        return None
    return rule(array, *args, **kwargs)


def _in_torch(operation: Operation) -> Callable[[], Any]:
    """The very function that was recorded, followed by a copy of its results to their places.

    Only elementwise operations write there directly. For others the ``out=`` overload is other code, and need not
    be the same function: those of several losses use ``out`` for the unreduced loss.
    """
    function, args, kwargs, result = operation.function, operation.args, operation.kwargs, operation.result
    compute = partial(direct(function), *args, **kwargs)
    if all(returned.alias_info for returned in schema(function).returns):  # It works in place, or only checks.
        return compute
    if not isinstance(result, Tensor):
        return partial(_copy_all, compute, tensors(result))
    if operation.name in _DIRECT:
        return partial(_DIRECT[operation.name], result, args[0])
    if Tag.pointwise in function.tags and (overload := _out_overload(function)):
        return partial(direct(overload), *args, **kwargs, **{schema(overload).arguments[-1].name: result})
    return lambda: result.copy_(compute())


def _out_overload(function: Any) -> Any:
    """The overload that takes the same arguments and then one output, if there is one."""
    wanted = [(declared.name, declared.type) for declared in schema(function).arguments]
    for name in function.overloadpacket.overloads():
        overload = getattr(function.overloadpacket, name)
        *given, last = schema(overload).arguments
        if last.is_out and [(declared.name, declared.type) for declared in given] == wanted:
            return overload
    return None


def _copy_all(compute: Callable[[], Sequence[Any]], places: list[Tensor]) -> None:
    for place, value in zip(places, tensors(compute()), strict=True):
        place.copy_(value)


def _random(operation: Operation, generator: torch.Generator) -> Calls:
    """Draw from the executor's generator, exactly as the eager call does."""
    fill = {"rand": Tensor.uniform_, "randn": Tensor.normal_}.get(operation.name.removesuffix("_like"))
    if fill:
        return [partial(fill, operation.result, generator=generator)]
    call = _in_torch(operation)

    def draw() -> None:
        with GeneratorScope(generator):
            call()

    return [draw]
