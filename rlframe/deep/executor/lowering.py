"""Chooses the kernel that repeats one operation: a rule's where there is a faster one, else torch's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tag, Tensor

from rlframe.deep.executor import products  # noqa: F401  It adds its rules.
from rlframe.deep.executor.formulas import FORMULAS
from rlframe.deep.executor.native.instructions import KINDS
from rlframe.deep.executor.native.program import Work
from rlframe.deep.executor.randomness import GeneratorScope
from rlframe.deep.executor.recording import Operation, layout, storage, tensors
from rlframe.deep.executor.rules import ANY_TYPE, RULES, Works, takes
from rlframe.deep.torch_internals import direct, schema

MAY_OVERWRITE_INPUT = {*FORMULAS, "clamp", "where", "masked_fill"}
"""Operations whose kernels are still right when the result lies on top of an input."""

FILLS = {"rand": "uniform_", "rand_like": "uniform_", "randn": "normal_", "randn_like": "normal_"}
"""Draws that depend on nothing but the generator."""
_DIRECT: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda out, x: torch.clamp_min(x, 0, out=out),
    "clone": Tensor.copy_,
    "_to_copy": Tensor.copy_,
}
"""These have no kernel of their own that writes into given memory. This is what torch runs for them."""


def lower(operation: Operation, generator: torch.Generator) -> Sequence[Work]:
    if operation.random:
        return [_random(operation, generator)]
    works = _by_rule(operation)
    return [_in_torch(operation)] if works is None else works


def _by_rule(operation: Operation) -> Works:
    name, out = operation.name.removesuffix("_"), operation.result
    if (rule := RULES.get(name)) is None or not isinstance(out, Tensor | None):
        return None
    types = {tensor.dtype for tensor in operation.inputs}
    if not (KINDS.keys() >= types and (out is None or out.dtype in KINDS)):
        return None
    if name not in ANY_TYPE and types != {torch.float32}:
        return None
    if not takes(rule, 1 + len(operation.args), tuple(operation.kwargs)):  # An overload or an option that it lacks.
        return None
    if not all(x.is_cpu for x in tensors((out, operation.inputs))) or _overlaps(operation):
        return None
    args = operation.args if operation.arranged is None else (*operation.args[:-1], operation.arranged)
    return rule(out, *args, **operation.kwargs)


def _overlaps(operation: Operation) -> bool:
    """Whether a loop's places may not be independent, as in ``x -= x[:, :1]`` or ``x.expand(9).zero_()``.

    The outcome then depends on the order and the width of the vectors, so only torch's own kernel gives torch's.
    """
    return any(
        any(stride == 0 and length > 1 for length, stride in zip(out.shape, out.stride(), strict=True))
        or any(storage(x) == storage(out) and layout(x) != layout(out) for x in operation.inputs)
        for out in (tensors(operation.result) if operation.changes else ())
    )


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


def _random(operation: Operation, generator: torch.Generator) -> Work:
    """Draw from the executor's generator, exactly as the eager call does."""
    if fill := FILLS.get(operation.name):
        return partial(getattr(operation.result, fill), generator=generator)
    call = _in_torch(operation)

    def draw() -> None:
        with GeneratorScope(generator):
            call()

    return draw
