"""Which library multiplies two matrices. That follows from their shapes and the kind of processor."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from rlframe.deep.executor import loops
from rlframe.deep.executor.numpy_kernels import Calls, dense, rule
from rlframe.deep.torch_internals import onednn_linear
from rlframe.interfaces.records import Array

_SMALL = 10**6
"""Up to this many multiplications NumPy's BLAS has kernels that skip packing. Beyond, MKL is faster on Intel."""
_SMALL_RESULT = 2**15
_LARGE = 4 * _SMALL
"""Beyond this many, oneDNN repays its set-up."""
_THIN = 32
_WIDE = 256
"""oneDNN first copies a transposed left factor, which takes this many columns on the right to repay."""


def mkl_is_slow() -> bool:
    """On AMD's processors, which alone have SSE4a, the BLAS in torch does not use AVX-512. The other libraries do."""
    has = torch.cpu.get_capabilities().get
    return bool(has("sse4a") and has("avx512_f") and torch.backends.mkldnn.is_available())


@rule("mm", any_size=True)
def product(out: Array, x: Array, y: Array) -> Calls | None:
    if not (dense(out) and out.size and y.size):
        return None
    if len(y) == 1 and len(x) >= _THIN and dense(x, y):
        return [partial(loops.outer, out, x.reshape(-1), y.reshape(-1))]
    if 1 in (x.size, y.size):  # `dot` would skip a factor of 0, and with it any NaN in the other.
        return [partial(np.multiply, x, y, out)]
    work = out.size * len(y)
    large = work > _SMALL or out.size > _SMALL_RESULT
    if large and not (mkl_is_slow() and x.flags.forc and y.flags.forc):
        return [partial(torch.mm, torch.from_numpy(x), torch.from_numpy(y), out=torch.from_numpy(out))]
    if work > _LARGE and min(y.shape) >= _THIN and (dense(x) or y.shape[1] >= _WIDE):
        return [partial(_in_onednn, out, torch.from_numpy(x), torch.from_numpy(y.T))]
    return _in_numpy(out, x, y)


def _in_onednn(out: Array, x: Tensor, weight: Tensor) -> None:
    out[...] = onednn_linear(x, weight).numpy()


def _in_numpy(out: Array, x: Array, y: Array) -> Calls:
    """In blocks of rows that are each a small product, unless those would be thin."""
    height = _SMALL // y.size
    blocks = -(-len(x) // height) if height >= _THIN else 1
    calls: Calls = []
    if min(len(x), y.shape[1]) >= _THIN and (len(y) < _THIN or blocks > 1) and not dense(y):
        given, y = y, np.empty(y.shape, y.dtype)  # Few weights are quicker to transpose than to stride over.
        calls.append(partial(y.__setitem__, ..., given))
    if blocks == 1:
        return [*calls, partial(x.dot, y, out)]
    pairs = zip(np.array_split(x, blocks), np.array_split(out, blocks), strict=True)
    return calls + [partial(np.matmul, rows, y, place) for rows, place in pairs]  # `dot` would copy strided rows.
