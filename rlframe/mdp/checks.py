"""Turns what users give into checked arrays, and names the entry at fault where it cannot."""

from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError

Matrix: TypeAlias = Any
"""A ``scipy.sparse.csr_array`` of float64."""

SUM_TOLERANCE = 1e-6
"""How far from 1 a distribution may sum. It admits probabilities that were computed in float32."""
ROUNDOFF = 2.0**-53


def numbers(given: Any, name: str) -> Array:
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError((name, "should be an array, but its rows differ in length")) from None
    if array.dtype.kind not in "biuf":
        raise InputError((name, f"should hold real numbers, not {array.dtype}"))
    return array.astype(np.float64, copy=False)


def shaped(array: Array, name: str, *shapes: tuple[int, ...]) -> Array:
    if array.shape not in shapes:
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise InputError((name, f"should have the shape {wanted}, not {list(array.shape)}"))
    return array


def finite(given: Any, name: str, *shapes: tuple[int, ...]) -> Array:
    array = np.ascontiguousarray(shaped(numbers(given, name), name, *shapes))
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0]
        raise InputError((name, f"should be finite, but is {array[tuple(at)]} at {at.tolist()}"))
    return array


def indices(given: Any, name: str, count: int) -> Array:
    array = numbers(given, name)
    if (wrong := ~((array >= 0) & (array < count) & (array == np.floor(array)))).any():
        raise InputError((name, f"should hold whole numbers from 0 to {count - 1}, not {array[wrong][0]:g}"))
    return array.astype(np.int64)


def discount(gamma: Any) -> float:
    if isinstance(gamma, bool) or not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise InputError(("gamma", f"should be a number from 0 to 1, but is {gamma!r:.80}"))
    return float(gamma)


def whole(count: Any, name: str, least: int = 0) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < least:
        raise InputError((name, f"should be a whole number, at least {least}, but is {count!r:.80}"))
    return int(count)


def distributions(array: Array, name: str, where: Callable[..., str] = str) -> Array:
    """A copy whose last axis sums to 1. ``where`` words an index into the other axes."""
    total = array.sum(axis=-1)
    if (wrong := ~(np.abs(total - 1) <= SUM_TOLERANCE) | (array < 0).any(axis=-1)).any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        fault = f"include {array[at].min():g}" if array[at].min() < 0 else f"sum to {total[at]:.9g}, not 1"
        raise InputError((name, f"the probabilities{f' of {where(*at)}' if at else ''} {fault}"))
    normalised: Array = array / total[..., None]
    return normalised


def matrix(given: Any, name: str) -> Matrix:
    """[S*A,S] from that or from [S,A,S]. A float64 CSR matrix is shared, not copied."""
    if not sparse.issparse(given):
        given = numbers(given, name)
    elif given.dtype.kind not in "biuf":
        raise InputError((name, f"should hold real numbers, not {given.dtype}"))
    shape = given.shape
    stacked = len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0
    if not (stacked or (len(shape) == 3 and 0 not in shape and shape[0] == shape[2])):
        hint = "; for [A,S,S], swap the first two axes" if len(shape) == 3 and shape[1] == shape[2] else ""
        raise InputError((name, f"should have the shape [S,A,S] or [S*A,S], not {list(shape)}{hint}"))
    result = sparse.csr_array(given if stacked else given.reshape((-1, shape[2])), dtype=np.float64)
    try:
        result.check_format(full_check=True)  # Kernels do not check their indices.
    except ValueError as error:
        raise InputError((name, f"is not a valid sparse matrix: {error}")) from None
    result.data = np.ascontiguousarray(result.data)
    return result


def pair(row: int, actions: int) -> str:
    return f"state {row // actions}, action {row % actions}"


def stochastic(rows: Matrix, allowed: Array) -> Matrix:
    """``rows``, with those of allowed actions summing to 1 up to rounding."""
    actions = allowed.shape[1]
    if rows.nnz and not (rows.data.min() >= 0 and np.isfinite(rows.data.max())):
        entry = np.argmin(np.isfinite(rows.data) & (rows.data >= 0))
        at = pair(int(np.searchsorted(rows.indptr, entry, side="right")) - 1, actions)
        fault = f"leads to state {rows.indices[entry]} with the probability {rows.data[entry]:g}"
        raise InputError(("transitions", f"{at} {fault}"))
    total, lengths = np.where(allowed.ravel(), rows @ np.ones(rows.shape[1]), 1), np.diff(rows.indptr)
    error = np.abs(total - 1)
    if error.max() > SUM_TOLERANCE:
        row = int(np.argmax(error > SUM_TOLERANCE))
        hint = "" if total[row] else "; mark an action that does not exist in `allowed`"
        fault = f"sum to {total[row]:.9g}, not 1{hint}"
        raise InputError(("transitions", f"the probabilities of {pair(row, actions)} {fault}"))
    if error.max() <= 2 * ROUNDOFF * (lengths.max() + 1):
        return rows
    data = np.repeat(total, lengths)
    return sparse.csr_array((np.divide(rows.data, data, out=data), rows.indices, rows.indptr), rows.shape)


def mask(given: Any, states: int, actions: int) -> Array:
    if given is None:
        return np.ones((states, actions), bool)
    allowed = indices(shaped(numbers(given, "allowed"), "allowed", (states, actions)), "allowed", 2) == 1
    if not allowed.any(axis=1).all():
        hint = "give a terminal state one action that stays there and pays 0"
        raise InputError(("allowed", f"state {allowed.any(axis=1).argmin()} has no action; {hint}"))
    return np.ascontiguousarray(allowed)


def start_distribution(given: Any, states: int) -> Array:
    if given is None:
        return np.full(states, 1 / states)
    start = numbers(given, "start")
    if start.ndim == 0:
        return np.asarray(np.arange(states) == indices(start, "start", states), np.float64)
    return distributions(shaped(start, "start", (states,)), "start")
