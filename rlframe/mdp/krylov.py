"""BiCGSTAB on x = G(x), where G is a Gauss–Seidel sweep for x = b + γMx.

Sweeps carry values along paths, and BiCGSTAB removes the few modes that they leave. SciPy's
version spends longer on its vector operations than on the sweeps, so here they are fused.
"""

import math

import numpy as np

from rlframe.arrays import Array
from rlframe.kernels import in_blocks, kernel
from rlframe.mdp.passes import Rows, relax


def bicgstab(
    rows: Rows, blocks: list[int], b: Array, gamma: float, x: Array, iterations: int, reduction: float
) -> Array:
    """The iterate when the residual has shrunk by ``reduction``, the method breaks down, or time is up."""
    residual, zero = np.empty_like(x), np.zeros_like(x)
    in_blocks(relax, blocks, rows, b, gamma, x, residual)
    residual -= x
    if not (scale := np.abs(residual).max()):
        return x
    residual /= scale
    shadow, direction, correction = residual.copy(), residual.copy(), np.zeros_like(x)
    moved, bent = np.empty_like(x), np.empty_like(x)

    def apply(vector: Array, image: Array, other: Array) -> tuple[float, float]:
        parts = in_blocks(_apply, blocks, rows, zero, gamma, vector, image, other)
        return sum(part[0] for part in parts), sum(part[1] for part in parts)

    rho = first = float(np.square(residual).sum())
    for _ in range(iterations):
        along = apply(direction, moved, shadow)[0]
        if not along or not math.isfinite(alpha := rho / along):
            break
        _subtract(residual, alpha, moved)
        overlap, length = apply(residual, bent, residual)
        omega = overlap / length if length else 0.0
        before, (rho, size) = rho, _advance(correction, residual, alpha, direction, omega, bent, shadow)
        if not (size > reduction**2 * first and rho and omega):
            break
        _redirect(direction, residual, rho / before * alpha / omega, omega, moved)
    return np.asarray(x + scale * correction) if np.isfinite(correction).all() else x


@kernel
def _apply(
    first: int, end: int, rows: Rows, zero: Array, gamma: float, vector: Array, image: Array, other: Array
) -> tuple[float, float]:
    """image = vector − G(vector), with b = 0. Returns image·other and image·image."""
    relax(first, end, rows, zero, gamma, vector, image)
    overlap = length = 0.0
    for s in range(np.uint64(first), np.uint64(end)):
        image[s] = value = vector[s] - image[s]
        overlap, length = overlap + value * other[s], length + value * value
    return overlap, length


@kernel
def _subtract(residual: Array, alpha: float, moved: Array) -> None:
    for s in range(len(residual)):
        residual[s] -= alpha * moved[s]


@kernel
def _advance(
    x: Array, residual: Array, alpha: float, direction: Array, omega: float, bent: Array, shadow: Array
) -> tuple[float, float]:
    rho = size = 0.0
    for s in range(len(x)):
        x[s] += alpha * direction[s] + omega * residual[s]
        residual[s] = value = residual[s] - omega * bent[s]
        rho, size = rho + value * shadow[s], size + value * value
    return rho, size


@kernel
def _redirect(direction: Array, residual: Array, beta: float, omega: float, moved: Array) -> None:
    for s in range(len(direction)):
        direction[s] = residual[s] + beta * (direction[s] - omega * moved[s])
