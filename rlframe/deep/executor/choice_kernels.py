"""The operations on a row of scores for each discrete action. Between env steps, torch's own run from a cold cache."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlframe.deep.executor.numpy_kernels import Calls, rule
from rlframe.interfaces.records import Array
from rlframe.kernels import kernel

_FEW, _NARROW = 2048, 8
"""Beyond so many scores torch's softmax repays its call, unless the rows are too narrow for it to vectorise."""


def _along(dim: int, *arrays: Array) -> list[Array] | None:
    """Matrices with ``dim`` as their second axis, or None where the loops below do not apply."""
    if any(x.ndim != 2 or not x.size for x in arrays) or arrays[0].dtype != np.float32:
        return None
    rows = [x if dim % 2 else x.T for x in arrays]
    return rows if len({len(x) for x in rows}) == 1 else None


def _softmax_calls(loop: Callable[..., None], dim: int, out: Array, *arrays: Array) -> Calls | None:
    rows = _along(dim, out, *arrays)
    return [partial(loop, *rows)] if rows and (out.size <= _FEW or rows[0].shape[1] <= _NARROW) else None


@rule("_log_softmax", any_size=True)
def _log_softmax_rule(out: Array, x: Array, dim: int, half_to_float: bool) -> Calls | None:
    return _softmax_calls(_log_softmax, dim, out, x)


@rule("_log_softmax_backward_data", any_size=True)
def _log_softmax_backward_rule(out: Array, gradient: Array, y: Array, dim: int, dtype: object) -> Calls | None:
    return _softmax_calls(_through_log_softmax, dim, out, gradient, y)


@rule("gather", any_type=True)
def _gather_rule(out: Array, x: Array, dim: int, index: Array) -> Calls | None:
    rows = _along(dim, out, x, index)
    return [partial(_gather, *rows)] if rows else None


@rule("scatter_add", any_type=True)
def _scatter_add_rule(out: Array, x: Array, dim: int, index: Array, source: Array) -> Calls | None:
    rows = _along(dim, out, index, source)
    return [partial(out.__setitem__, ..., x), partial(_scatter_add, *rows)] if rows else None


@kernel
def _log_softmax(out: Array, x: Array) -> None:
    for row in range(x.shape[0]):
        highest, total = x[row, 0], np.float32(0)
        for column in range(x.shape[1]):
            highest = max(highest, x[row, column])
        for column in range(x.shape[1]):
            total += np.exp(x[row, column] - highest)
        log_total = np.log(total)
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] - highest - log_total


@kernel
def _through_log_softmax(out: Array, gradient: Array, y: Array) -> None:
    for row in range(y.shape[0]):
        total = np.float32(0)
        for column in range(y.shape[1]):
            total += gradient[row, column]
        for column in range(y.shape[1]):
            out[row, column] = gradient[row, column] - np.exp(y[row, column]) * total


@kernel
def _checked(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise IndexError("an index is out of bounds")
    return index


@kernel
def _gather(out: Array, x: Array, index: Array) -> None:
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            out[row, column] = x[row, _checked(index[row, column], x.shape[1])]


@kernel
def _scatter_add(out: Array, index: Array, source: Array) -> None:
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            out[row, _checked(index[row, column], out.shape[1])] += source[row, column]
