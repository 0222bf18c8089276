"""The operations of layers and their optimiser, where nearly all of an update's time goes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlframe.deep.executor import loops
from rlframe.deep.executor.numpy_kernels import RULES, Calls, dense, rule
from rlframe.deep.executor.products import product
from rlframe.interfaces.records import Array

_LARGE_PATCHES = 2**18


def _flat(*arrays: Array) -> list[Array]:
    return [array.reshape(-1) for array in arrays]


@rule("addmm", any_size=True)
def _affine(out: Array, bias: Array, x: Array, y: Array) -> Calls | None:
    return _layer(out, bias, x, y, relu=False)


@rule("_addmm_activation", any_size=True)
def _affine_relu(out: Array, bias: Array, x: Array, y: Array) -> Calls | None:
    return _layer(out, bias, x, y, relu=True)


def _layer(out: Array, bias: Array, x: Array, y: Array, *, relu: bool) -> Calls | None:
    if not (dense(bias) and bias.shape == out.shape[1:] and (calls := product(out, x, y))):
        return None
    if len(out) > 1:
        return [*calls, partial(loops.add_bias, out, bias, np.float32(0 if relu else -np.inf))]
    # Acting in one env needs no loop, so a loaded policy does not wait for Numba.
    return [*calls, partial(np.add, out[0], bias, out[0]), *((RULES["relu"](out, out) or []) if relu else [])]


@rule("convolution", any_size=True)
def _convolve(
    out: Array,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Calls | None:
    """One image, channels last, as a product of its patches. torch's set-up takes as long as the arithmetic."""
    plain = not (any(padding) or transposed) and set(dilation) == {1} and groups == 1
    if not (plain and x.ndim == 4 and len(x) == 1 and len(stride) == 2 and bias is not None):
        return None
    image, result, filters = np.moveaxis(x[0], 0, -1), np.moveaxis(out[0], 0, -1), np.moveaxis(weight, 1, -1)
    windows = sliding_window_view(image, filters.shape[1:])[:: stride[0], :: stride[1], 0]
    if not dense(image, result, bias) or windows.size > _LARGE_PATCHES:
        return None
    patches, rows = np.empty(windows.shape, np.float32), np.empty(filters.shape, np.float32)
    result = result.reshape(-1, len(bias))
    calls = _layer(result, bias, patches.reshape(len(result), -1), rows.reshape(len(bias), -1).T, relu=False)
    return calls and [partial(patches.__setitem__, ..., windows), partial(rows.__setitem__, ..., filters), *calls]


def _backward(loop: Any, out: Array, gradient: Array, y: Array, *options: Any) -> Calls | None:
    if not (dense(out, y) and y.shape == out.shape) or np.may_share_memory(out, y):
        return None
    copy: Calls = [] if np.may_share_memory(out, gradient) else [partial(out.__setitem__, ..., gradient)]
    return [*copy, partial(loop, *_flat(out, y), *options)]


@rule("threshold_backward", any_size=True)
def _relu_backward(out: Array, gradient: Array, y: Array, threshold: float) -> Calls | None:
    return _backward(loops.through_threshold, out, gradient, y, np.float32(threshold))


@rule("tanh_backward", any_size=True)
def _tanh_backward(out: Array, gradient: Array, y: Array) -> Calls | None:
    return _backward(loops.through_tanh, out, gradient, y)


@rule("std")
def _std(out: Array, x: Array, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Calls | None:
    plain = x.ndim == 1 and len(x) > 1 and correction in (None, 1)
    return [partial(loops.std, out.reshape(1), x)] if plain else None


@rule("lerp", any_size=True)
def _interpolate(out: Array, start: Array, end: Array, weight: Any) -> Calls | None:
    in_place = dense(out, start, end) and np.shares_memory(out, start) and start.shape == end.shape
    if not (in_place and isinstance(weight, float) and abs(weight) < 0.5):  # From there torch measures from the end.
        return None
    return [partial(loops.interpolate, out.reshape(-1), end.reshape(-1), np.float32(weight))]


@rule("_fused_adam", any_size=True)
def _adam(
    out: None,
    weights: Sequence[Array],
    gradients: Sequence[Array],
    means: Sequence[Array],
    squares: Sequence[Array],
    highest: Sequence[Array],
    counts: Sequence[Array],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> Calls | None:
    if weight_decay or amsgrad or maximize or not dense(*weights, *gradients, *means, *squares, *counts, lr):
        return None
    groups = zip(weights, gradients, means, squares, counts, strict=True)
    step: Callable[..., None] = loops.adam
    return [partial(step, *_flat(*group, lr), beta1, beta2, eps) for group in groups]
