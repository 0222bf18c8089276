"""torch's commonest operations as instructions.

A rule takes the output and then the operation's own arguments. It returns the work, or None to leave the operation
to torch. This table is only a short cut: any operation runs without an entry.
"""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from rlframe.deep.executor.formulas import FORMULAS, LOGIC, LOSSES
from rlframe.deep.executor.native.functions import exp, expm1, fma, log, maximum, minimum, sqrt
from rlframe.deep.executor.native.instructions import Lookup, Product, Reduce, each, same
from rlframe.deep.executor.native.ir import Value, where
from rlframe.deep.executor.native.kernels import Formula, Reduction
from rlframe.deep.executor.native.program import Work

Works = Sequence[Work] | None
Rule = Callable[..., Works]
RULES: dict[str, Rule] = {}
ANY_TYPE: set[str] = set()
"""The rules that also get integers and booleans. All others get only float32."""
_LONG_SUM = 2**14
"""Beyond this many terms one after another, a sum loses digits that torch's pairwise sum keeps."""


def rule(*names: str, any_type: bool = False) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        ANY_TYPE.update(names if any_type else ())
        return function

    return add


@cache
def takes(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> bool:
    """Whether it has so many positional arguments and these keywords."""
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype == torch.float32


# Elementwise operations.


@cache
def _of_floats(formula: Formula) -> Formula:
    return lambda *values: formula(*(value.to("float") for value in values))


def _arithmetic(formula: Formula, out: Tensor, *inputs: Any, alpha: Any = None, value: Any = None) -> Works:
    inputs += tuple(x for x in (alpha, value) if x is not None)
    in_floats = _is_float(out) or any(map(_is_float, inputs))
    return [each(_of_floats(formula), out, *inputs)] if in_floats and takes(formula, len(inputs), ()) else None


def _logic(formula: Formula, out: Tensor, *inputs: Any) -> Works:
    truths = all(isinstance(x, Tensor) and x.dtype == torch.bool for x in inputs)
    return [each(formula, out, *inputs)] if truths else None


for _table, _rule in (FORMULAS, _arithmetic), (LOGIC, _logic):
    for _name, _formula in _table.items():
        rule(_name, any_type=True)(partial(_rule, _formula))


def _square(x: Value) -> Value:
    return x * x


@rule("pow")
def _power(out: Tensor, x: Any, exponent: Any) -> Works:
    formula = None if isinstance(exponent, Tensor) else {1: same, 2: _square}.get(exponent)
    return [each(formula, out, x)] if formula else None


@rule("clamp")
def _clamp(out: Tensor, x: Tensor, low: Any = None, high: Any = None) -> Works:
    if low is None or high is None:
        return [each(maximum, out, x, low) if high is None else each(minimum, out, x, high)]
    return [each(_between, out, x, low, high)]


def _between(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


@rule("huber_loss")
def _huber(out: Tensor, x: Tensor, target: Tensor, reduction: int = 1, delta: float = 1.0) -> Works:
    return None if reduction else [each(LOSSES["huber_loss"], out, x, target, delta)]


@rule("huber_loss_backward")
def _huber_backward(out: Tensor, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Works:
    return None if reduction else [each(LOSSES["huber_loss_backward"], out, gradient, x, target, delta)]


@rule("where", any_type=True)
def _where(out: Tensor, condition: Tensor, x: Any, y: Any) -> Works:
    alike = all(z.dtype == out.dtype if isinstance(z, Tensor) else _is_float(out) for z in (x, y))
    return [each(where, out, condition, x, y)] if alike and condition.dtype == torch.bool else None


@rule("masked_fill", any_type=True)
def _masked_fill(out: Tensor, x: Tensor, mask: Tensor, value: Any) -> Works:
    return _where(out, mask, value, x)


# Copies.


def _copies(*pairs: tuple[Tensor, Tensor]) -> Works:
    """Each is a place and its source."""
    truncates = any(_is_float(x) and out.dtype in (torch.int64, torch.uint8) for out, x in pairs)
    return None if truncates else [each(same, out, x) for out, x in pairs]


@rule("clone", "_to_copy", any_type=True)
def _copy(out: Tensor, x: Tensor, **layout: Any) -> Works:
    return _copies((out, x))


@rule("copy", "fill", any_type=True)
def _copy_into(out: Tensor, target: Tensor, source: Any, non_blocking: bool = False) -> Works:
    return _copies((out, source if isinstance(source, Tensor) else out.new_full((), source)))


@rule("zeros", "zeros_like", "new_zeros", "zero", any_type=True)
def _zeros(out: Tensor, *shape: Any, **layout: Any) -> Works:
    return _copies((out, out.new_zeros(())))


@rule("empty", "empty_like", "new_empty", "new_empty_strided", "empty_strided", any_type=True)
def _empty(out: Tensor, *shape: Any, **layout: Any) -> Works:
    return []


@rule("cat", any_type=True)
def _concatenate(out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> Works:
    if any(part.ndim != out.ndim for part in parts):
        return None
    return _copies(*zip(out.split_with_sizes([part.shape[dim] for part in parts], dim), parts, strict=True))


@rule("stack", any_type=True)
def _stack(out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> Works:
    return _copies(*zip(out.unbind(dim), parts, strict=True))


@rule("slice_backward")
def _slice_backward(out: Tensor, gradient: Tensor, sizes: Any, dim: int, start: int, end: int, step: int) -> Works:
    return [each(same, out, 0), each(same, torch.ops.aten.slice(out, dim, start, end, step), gradient)]


@rule("select_backward")
def _select_backward(out: Tensor, gradient: Tensor, sizes: Any, dim: int, index: int) -> Works:
    return [each(same, out, 0), each(same, out.select(dim, index), gradient)]


# Indices.


@rule("gather", any_type=True)
def _gather(out: Tensor, x: Tensor, dim: int, index: Tensor) -> Works:
    if not (x.ndim == index.ndim > 0 and index.numel()):
        return None
    lookup = Lookup(x, dim % x.ndim, index)
    return [each(same, out, lookup.table, loop=lookup)]


@rule("scatter_add", any_type=True)
def _scatter_add(out: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Works:
    if not (_is_float(out) and index.shape == source.shape and x.ndim == index.ndim > 0 and index.numel()):
        return None
    lookup = Lookup(out, dim % x.ndim, index)
    return [each(same, out, x), each(operator.add, lookup.table, lookup.table, source, loop=lookup)]


def _along(index: Tensor, dim: int, like: Tensor) -> Tensor:
    return index.as_strided(like.shape, [index.stride(0) * (axis == dim % like.ndim) for axis in range(like.ndim)])


@rule("index_select", any_type=True)
def _index_select(out: Tensor, x: Tensor, dim: int, index: Tensor) -> Works:
    return _gather(out, x, dim, _along(index, dim, out)) if x.ndim and index.ndim else None


@rule("index_add", any_type=True)
def _index_add(out: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Works:
    return _scatter_add(out, x, dim, _along(index, dim, source), source) if source.ndim and index.ndim else None


# Reductions.


def _reduced_last(out: Tensor, x: Tensor, dims: Sequence[int] | int | None) -> tuple[Tensor, Tensor] | None:
    """Views [...] and [...,length], if the reduced axes of x can be seen as one."""
    dims = [dims] if isinstance(dims, int) else dims
    reduced = sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = [x.shape[axis] for axis in kept]
    try:
        return (out.view(shape), x.permute(kept + reduced).view(*shape, -1)) if x.numel() else None
    except RuntimeError:
        return None


def _weighted_sum(out: Tensor, x: Tensor, dims: Sequence[int] | None, weight: float) -> Works:
    if not (views := _reduced_last(out, x, dims)):
        return None
    out, x = views
    length = x.shape[-1]
    if x.ndim == 2 and len(x) > 1 and x.stride(0) == 1 and length <= _LONG_SUM:  # Down the columns.
        return [Product(out[None], x.new_full((), weight).expand(1, length), x.T)]
    return [Reduce("sum", operator.mul, out, length, x, weight)] if length <= 16 * _LONG_SUM else None


@rule("sum")
def _sum(out: Tensor, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False) -> Works:
    return _weighted_sum(out, x, dims, 1)


@rule("mean")
def _mean(out: Tensor, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False) -> Works:
    return _weighted_sum(out, x, dims, out.numel() / max(x.numel(), 1))


def _highest(kind: Reduction, out: Tensor, x: Tensor, dims: Any = None, keepdim: bool = False) -> Works:
    views = _reduced_last(out, x, dims)
    return views and [Reduce(kind, same, views[0], views[1].shape[-1], views[1])]


RULES["amax"], RULES["argmax"] = partial(_highest, "max"), partial(_highest, "argmax")


@rule("dot")
def _dot(out: Tensor, x: Tensor, y: Tensor) -> Works:
    return [Reduce("sum", operator.mul, out, len(x), x, y)] if len(x) else None


@rule("std")
def _std(out: Tensor, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Works:
    unbiased = correction in (None, 1) and dim is not False  # In inference mode, x.std(False) arrives as written.
    if not (x.ndim == 1 and 1 < len(x) <= _LONG_SUM and unbiased):
        return None
    mean, squares = x.new_empty(2)
    return [
        Reduce("sum", _share_of_difference, mean, len(x), x, x[0], len(x)),  # So equal numbers have no spread at all.
        Reduce("sum", _squared_deviation, squares, len(x), x, x[0], mean),
        each(_root_of_quotient, out, squares, len(x) - 1),
    ]


def _share_of_difference(x: Value, first: Value, count: Value) -> Value:
    return (x - first) / count


def _squared_deviation(x: Value, first: Value, mean: Value) -> Value:
    return _square(x - first - mean)


def _root_of_quotient(x: Value, y: Value) -> Value:
    return sqrt(x / y)


@rule("_log_softmax")
def _log_softmax(out: Tensor, x: Tensor, dim: int, half_to_float: bool) -> Works:
    if not (x.ndim and x.numel()):
        return None
    out, x = out.movedim(dim, -1), x.movedim(dim, -1)
    row, powers, length = x.new_empty(x.shape[:-1]), torch.empty_like(out), x.shape[-1]
    return [
        Reduce("max", same, row, length, x),
        each(operator.sub, out, x, row[..., None]),
        each(same, out[..., :0], 0),  # An empty loop parts its neighbours, so that the next runs in full vectors.
        each(exp, powers, out),
        Reduce("sum", same, row, length, powers),
        each(log, row, row),
        each(operator.sub, out, out, row[..., None]),
    ]


@rule("_log_softmax_backward_data")
def _log_softmax_backward(out: Tensor, gradient: Tensor, y: Tensor, dim: int, dtype: object) -> Works:
    if not (y.ndim and y.numel()):
        return None
    out, gradient, y = (x.movedim(dim, -1) for x in (out, gradient, y))
    total = y.new_empty(y.shape[:-1])
    return [
        each(exp, out, y),
        Reduce("sum", same, total, y.shape[-1], gradient),
        each(FORMULAS["sub"], out, gradient, out, total[..., None]),
    ]


# The optimiser.


@rule("_fused_adam")
def _adam(
    out: None,
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    means: Sequence[Tensor],
    squares: Sequence[Tensor],
    highest: Sequence[Tensor],
    counts: Sequence[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> Works:
    if weight_decay or amsgrad or maximize or not (beta1 and beta2):
        return None
    works = []
    for x, gradient, mean, square, count in zip(weights, gradients, means, squares, counts, strict=True):
        rate, unbias = x.new_empty(2)
        works += [
            each(_unbiased, rate, lr, count, math.log(beta1)),
            each(_unbiased, unbias, 1, count, math.log(beta2)),
            each(sqrt, unbias, unbias),
            each(_towards, mean, mean, gradient, 1 - beta1),
            each(_towards_square, square, square, gradient, beta2, 1 - beta2),
            each(_adam_step, x, x, mean, square, rate, unbias, eps),
        ]
    return works


def _unbiased(x: Value, count: Value, log_beta: Value) -> Value:
    """x / (1 − βᵗ)"""
    return x / -expm1(count * log_beta)


def _towards(x: Value, end: Value, weight: Value) -> Value:
    return fma(weight, end - x, x)


def _towards_square(x: Value, end: Value, old: Value, new: Value) -> Value:
    return fma(new * end, end, old * x)


def _adam_step(x: Value, mean: Value, square: Value, rate: Value, unbias: Value, eps: Value) -> Value:
    return x - rate * mean / fma(sqrt(square), unbias, eps)
