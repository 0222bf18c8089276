"""torch's commonest operations as NumPy calls that write into a given array.

A rule takes the output and then the operation's own arguments. It returns the calls, or None to
leave the operation to torch. This table is only a short cut: any operation runs without an entry.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rlframe.interfaces.records import Array

Calls = list[Callable[[], Any]]
Rule = Callable[..., Calls | None]
RULES: dict[str, Rule] = {}
ANY_SIZE = {"tanh"}
"""The rules that beat torch's kernels on large results too."""
ANY_TYPE: set[str] = set()
"""The rules that also get integers and booleans. All others get only float32, since NumPy promotes unlike torch."""
_SHORT_COPY = 2**12
_SHORT_SUM = 2**14
"""BLAS adds one term after another. Beyond this many, it loses digits that torch's pairwise sum keeps."""


def rule(*names: str, any_size: bool = False, any_type: bool = False) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        ANY_SIZE.update(names if any_size else ())
        ANY_TYPE.update(names if any_type else ())
        return function

    return add


def dense(*arrays: Any) -> bool:
    return all(isinstance(x, np.ndarray) and x.dtype == np.float32 and x.flags.c_contiguous for x in arrays)


def _ufunc(function: np.ufunc, out: Array, *inputs: Any) -> Calls:
    """Python numbers are converted now, not at every call."""
    arrays = [x if isinstance(x, np.ndarray) else np.array(x, np.float32) for x in inputs]
    if all(x.size == 1 or x.size == out.size for x in arrays):
        # Without axes of length 1, NumPy sees that it needs no broadcast, whose set-up takes longer than the work.
        out, *arrays = (x.squeeze() for x in (out, *arrays))
    if function in (np.maximum, np.minimum):  # These take their output only by keyword.
        return [partial(function, *arrays, out=out)]
    return [partial(function, *arrays, out)]


def _in_turn(*steps: tuple[Any, ...]) -> Calls:
    return [call for step in steps for call in _ufunc(*step)]


def _elementwise(function: np.ufunc) -> Rule:
    return lambda out, *inputs: _ufunc(function, out, *inputs) if len(inputs) == function.nin else None


_UFUNCS = {
    **{name: name for name in ("exp", "log", "log1p", "expm1", "sqrt", "tanh", "abs", "reciprocal")},
    **{"maximum": "maximum", "minimum": "minimum"},
    **{"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"},
    **{"gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal", "eq": "equal"},
}
RULES.update({name: _elementwise(getattr(np, ufunc)) for name, ufunc in _UFUNCS.items()})


@rule("logical_and", any_type=True)
def _both(out: Array, x: Array, y: Array) -> Calls:
    return _ufunc(np.logical_and, out, x, y)


@rule("logical_not", "bitwise_not", any_type=True)
def _opposite(out: Array, x: Array) -> Calls | None:
    return _ufunc(np.logical_not, out, x) if out.dtype == bool else None


@rule("rsub")
def _subtract_from(out: Array, x: Array, other: Any) -> Calls | None:
    return RULES["sub"](out, other, x)


@rule("pow")
def _power(out: Array, x: Any, exponent: Any) -> Calls | None:
    if isinstance(exponent, np.ndarray) or exponent not in (1, 2):
        return None
    return _copy(out, x) if exponent == 1 else RULES["mul"](out, x, x)


def _accumulating(function: np.ufunc) -> Rule:
    def lowered(out: Array, x: Array, first: Array, second: Array, *, value: float = 1) -> Calls:
        term = np.empty_like(out)
        return _in_turn((np.multiply, term, first, value), (function, term, term, second), (np.add, out, x, term))

    return lowered


RULES["addcmul"], RULES["addcdiv"] = _accumulating(np.multiply), _accumulating(np.divide)


@rule("relu")
def _relu(out: Array, x: Array) -> Calls | None:
    return RULES["maximum"](out, x, np.zeros_like(out))  # Against an array NumPy uses SIMD; against a scalar not.


@rule("clamp")
def _clamp(out: Array, x: Array, low: Any = None, high: Any = None) -> Calls | None:
    if low is None or high is None:
        return _ufunc(np.maximum, out, x, low) if high is None else _ufunc(np.minimum, out, x, high)
    between = np.empty_like(out)
    return _ufunc(np.maximum, between, x, low) + _ufunc(np.minimum, out, between, high)


@rule("softplus")
def _softplus(out: Array, x: Array, beta: float = 1, threshold: float = 20) -> Calls | None:
    """max(x,0) + log(1 + exp(−|x|)). Beyond 20, where torch gives x, the second term is lost in rounding."""
    if (beta, threshold) != (1, 20):
        return None
    tail, zeros = np.empty_like(out), np.zeros_like(out)
    steps = [(np.abs, tail, x), *((function, tail, tail) for function in (np.negative, np.exp, np.log1p))]
    return _in_turn(*steps, (np.maximum, out, x, zeros), (np.add, out, out, tail))


@rule("softplus_backward")
def _softplus_backward(out: Array, gradient: Array, x: Array, beta: float, threshold: float) -> Calls | None:
    """gradient / (1 + exp(−x))."""
    if (beta, threshold) != (1, 20):
        return None
    return _in_turn((np.negative, out, x), (np.exp, out, out), (np.add, out, out, 1), (np.divide, out, gradient, out))


@rule("huber_loss")
def _huber(out: Array, x: Array, target: Array, reduction: int = 1, delta: float = 1.0) -> Calls | None:
    """m(|e| − m/2), for the error e and m = min(|e|, δ)."""
    if reduction:
        return None
    least, half = np.empty_like(out), np.empty_like(out)
    size = (np.subtract, half, x, target), (np.abs, out, half), (np.minimum, least, out, delta)
    return _in_turn(
        *size, (np.multiply, half, least, 0.5), (np.subtract, out, out, half), (np.multiply, out, out, least)
    )


@rule("huber_loss_backward")
def _huber_backward(out: Array, gradient: Array, x: Array, target: Array, reduction: int, delta: float) -> Calls | None:
    if reduction:
        return None
    clipped = (np.subtract, out, x, target), (np.minimum, out, out, delta), (np.maximum, out, out, -delta)
    return _in_turn(*clipped, (np.multiply, out, out, gradient))


@rule("clone", "_to_copy", any_type=True)
def _copy(out: Array, x: Array, **layout: Any) -> Calls:
    return [partial(out.__setitem__, ..., x)]


@rule("copy", any_size=True, any_type=True)
def _copy_into(out: Array, target: Array, source: Array, non_blocking: bool = False) -> Calls | None:
    return _copy(out, source)


@rule("zeros", "zeros_like", "new_zeros", "zero", any_type=True)
def _zeros(out: Array, *shape: Any, **layout: Any) -> Calls:
    return [partial(out.fill, 0)]


@rule("empty", "empty_like", "new_empty", "new_empty_strided", "empty_strided", any_type=True)
def _empty(out: Array, *shape: Any, **layout: Any) -> Calls:
    return []


@rule("where", any_type=True)
def _where(out: Array, condition: Array, x: Array, y: Array) -> Calls | None:
    if condition.dtype != bool:
        return None
    return [partial(out.__setitem__, ..., y), partial(np.copyto, out, x, "unsafe", condition)]


@rule("masked_fill", any_type=True)
def _masked_fill(out: Array, x: Array, mask: Array, value: Any) -> Calls | None:
    return _where(out, mask, np.asarray(value), x)


@rule("cat", any_size=True, any_type=True)
def _concatenate(out: Array, parts: Sequence[Array], dim: int = 0) -> Calls | None:
    if any(part.ndim != out.ndim for part in parts):
        return None
    places = np.split(out, np.cumsum([part.shape[dim] for part in parts[:-1]], dtype=int), dim)
    return [partial(place.__setitem__, ..., part) for place, part in zip(places, parts, strict=True)]


@rule("stack", any_size=True, any_type=True)
def _stack(out: Array, parts: Sequence[Array], dim: int = 0) -> Calls | None:
    return _concatenate(out, [np.expand_dims(part, dim) for part in parts], dim)


@rule("slice_backward")
def _slice_backward(out: Array, gradient: Array, sizes: Any, dim: int, start: int, end: int, step: int) -> Calls:
    place = out.swapaxes(0, dim)[start:end:step].swapaxes(0, dim)
    return [partial(out.fill, 0), partial(place.__setitem__, ..., gradient)]


@rule("dot")
def _dot(out: Array, x: Array, y: Array) -> Calls:
    return [partial(np.matmul, x, y, out)]


def _weighted_sum(out: Array, x: Array, dims: Sequence[int] | None, weight: float) -> Calls | None:
    """A sum over leading or trailing axes is a product with a vector, which BLAS does far faster."""
    axes = sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))
    if not (0 < x.size <= _SHORT_SUM * out.size and out.flags.c_contiguous):
        return None
    if not x.flags.c_contiguous:
        rows = np.empty(x.shape, x.dtype)
        calls = _weighted_sum(out, rows, dims, weight) if x.size <= _SHORT_COPY else None
        return calls and [partial(rows.__setitem__, ..., x), *calls]
    weights = np.full(x.size // out.size, weight, np.float32)
    if axes == list(range(len(axes))):
        return [partial(weights.dot, x.reshape(len(weights), out.size), out.reshape(-1))]
    if axes == list(range(x.ndim - len(axes), x.ndim)):
        return [partial(x.reshape(out.size, len(weights)).dot, weights, out.reshape(-1))]
    return None


@rule("sum")
def _sum(out: Array, x: Array, dims: Sequence[int] | None = None, keepdim: bool = False) -> Calls | None:
    return _weighted_sum(out, x, dims, 1)


@rule("mean")
def _mean(out: Array, x: Array, dims: Sequence[int] | None = None, keepdim: bool = False) -> Calls | None:
    return _weighted_sum(out, x, dims, out.size / max(x.size, 1))


@rule("argmax")
def _argmax(out: Array, x: Array, dim: int | None = None, keepdim: bool = False) -> Calls | None:
    return [partial(x.argmax, dim, out, keepdims=keepdim)] if x.ndim else None
