"""How two matrices are multiplied. That follows from their shapes and the kind of processor."""

import operator
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from rlframe.deep.executor.native.instructions import Product, Reduce, each, same
from rlframe.deep.executor.native.program import Work
from rlframe.deep.executor.rules import Works, rule
from rlframe.deep.torch_internals import onednn_linear

_NARROW = 4
"""So few columns would leave most of a vector empty."""
_FEW_ROWS = 2
"""For so few, transposing the weights takes longer than the product."""
_LONG = 16
"""A sum of fewer terms is not worth vectorising."""
_CACHED = 2**17
"""A right factor with more elements has to be packed, as the libraries do."""
_MAX_TERMS = 512
"""A longer sum is taken in pieces, which stay in the cache."""
_THIN = 32
_LARGE_PATCHES = 2**18


def mkl_is_slow() -> bool:
    """On AMD's processors, which alone have SSE4a, the BLAS in torch does not use AVX-512. oneDNN does."""
    has = torch.cpu.get_capabilities().get
    return bool(has("sse4a") and has("avx512_f") and torch.backends.mkldnn.is_available())


def _by_dots(x: Tensor, y: Tensor) -> bool:
    """Whether each element is best made as a dot product of vectors."""
    thin = y.shape[1] <= _NARROW or (len(x) <= _FEW_ROWS and y.stride(0) == 1)
    return thin and x.stride(1) == 1 and len(y) >= _LONG


def _by_library(x: Tensor, y: Tensor) -> bool:
    return min(len(y), _MAX_TERMS) * y.shape[1] > _CACHED and len(y) >= _THIN and not _by_dots(x, y)


def rearranged(x: Tensor, y: Tensor) -> Tensor | None:
    """Room for a copy of y, if it does not lie as the product with x needs it."""
    if _by_dots(x, y):
        return None if y.stride(0) == 1 else y.new_empty(y.shape[::-1]).T
    return None if y.stride(1) == 1 or y.shape[1] == 1 or _by_library(x, y) else y.new_empty(y.shape)


@rule("mm")
def product(out: Tensor, x: Tensor, y: Tensor) -> Works:
    if not (out.numel() and y.numel()):
        return None
    if _by_library(x, y):
        return [partial(_in_onednn, out, x, y.T) if mkl_is_slow() and len(x) > 1 else partial(torch.mm, x, y, out=out)]
    if (copy := rearranged(x, y)) is not None:
        return [each(same, copy, y), *(product(out, x, copy) or ())]
    if _by_dots(x, y):
        return [Reduce("sum", operator.mul, out, len(y), x[:, None], y.T)]
    if x.stride(0) == 1 and y.shape[1] < _LONG <= len(x):  # A first layer's gradient. Its transpose fills the vectors.
        transpose = out.new_empty(out.shape[::-1])
        return [*_in_pieces(transpose, y.T, x.T), each(same, out, transpose.T)]
    return _in_pieces(out, x, y)


def _in_pieces(out: Tensor, x: Tensor, y: Tensor) -> list[Work]:
    if len(y) <= _MAX_TERMS:
        return [Product(out, x, y)]
    works: list[Work] = [Product(out, x[:, :_MAX_TERMS], y[:_MAX_TERMS])]
    part = torch.empty_like(out)
    for pair in zip(x.split(_MAX_TERMS, 1)[1:], y.split(_MAX_TERMS)[1:], strict=True):
        works += [Product(part, *pair), each(operator.add, out, out, part)]
    return works


def _in_onednn(out: Tensor, x: Tensor, weight: Tensor) -> None:
    out.copy_(onednn_linear(x, weight))


@rule("addmm")
def _affine(out: Tensor, bias: Tensor, x: Tensor, y: Tensor) -> Works:
    works = None if out.is_set_to(bias) else product(out, x, y)
    return works and [*works, each(operator.add, out, out, bias)]


@rule("convolution")
def _convolve(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Works:
    """One image, channels last, as a product of its patches. torch's set-up takes as long as the arithmetic."""
    plain = not (any(padding) or transposed) and set(dilation) == {1} and groups == 1
    if not (plain and x.ndim == 4 and len(x) == 1 and len(stride) == 2 and bias is not None):
        return None
    result, filters = out[0].movedim(0, -1), weight.movedim(1, -1)
    windows = x[0].unfold(1, weight.shape[2], stride[0]).unfold(2, weight.shape[3], stride[1]).movedim(0, -1)
    if not (result.is_contiguous() and 0 < windows.numel() <= _LARGE_PATCHES):
        return None
    patches, columns = x.new_empty(windows.shape), x.new_empty(*filters.shape[1:], len(bias))
    result = result.view(-1, len(bias))
    works = _affine(result, bias, patches.view(len(result), -1), columns.view(-1, len(bias)))
    return works and [each(same, patches, windows), each(same, columns.movedim(-1, 0), filters), *works]
