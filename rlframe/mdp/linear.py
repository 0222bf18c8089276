"""The linear system x = b + γMx, for a sparse M, behind policy evaluation and occupancy."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rlframe.arrays import Array
from rlframe.errors import RunError
from rlframe.kernels import in_blocks
from rlframe.mdp import checks, passes
from rlframe.mdp.checks import ROUNDOFF, Matrix
from rlframe.mdp.interruption import killable
from rlframe.mdp.krylov import bicgstab

SMALL = 600
"""Up to this many states, factorising is quicker than iterating."""
MAX_WIDTH = 2_000
"""The widest band, on average, whose factors still fit in memory."""
QUICK_WORK = 5e10
"""The most states · width² that are factorised in a few seconds, for which Ctrl-C can wait."""


class LinearSystem:
    """x = b + γMx. No method forms a dense matrix."""

    def __init__(self, matrix: Matrix, b: Array, gamma: float) -> None:
        self.matrix, self.gamma = sparse.csr_array(matrix, dtype=np.float64), float(gamma)
        self.b = np.require(b, np.float64, ("C", "W"))
        checks.shaped(self.matrix, "matrix", self.b.shape * 2)
        self._rows, self._blocks = passes.rows_of(self.matrix), passes.blocks(self.matrix)

    def step(self, x: Array) -> tuple[Array, float, float]:
        """b + γMx, with the least and the greatest change to x."""
        new = np.empty_like(self.b)
        parts = in_blocks(passes.step, self._blocks, self._rows, self.b, self.gamma, self._vector(x), new)
        return new, min(low for low, _ in parts), max(high for _, high in parts)

    def approach(self, x: Array, iterations: int, reduction: float) -> Array:
        """Usually a far better x: at most ``iterations`` Krylov steps, to shrink the residual by ``reduction``."""
        if len(x) <= SMALL:
            return _factorised(self.matrix, self.b, self.gamma)
        return bicgstab(self._rows, self._blocks, self.b, self.gamma, self._vector(x), iterations, reduction)

    def solve(self, guess: Array | None = None) -> Array:
        """The solution, to rounding.

        Iterating is quick where the chain mixes well, and there the factors would be dense. It is
        slow on long, thin graphs, and those factorise cheaply.
        """
        if len(self.b) <= SMALL:
            return _factorised(self.matrix, self.b, self.gamma)
        x = np.zeros_like(self.b) if guess is None else self._vector(guess)
        residual, iterations = self._residual(x), 100
        rounding = 8 * ROUNDOFF * (np.diff(self.matrix.indptr).max() + 4)
        while residual > 8 * ROUNDOFF:
            better = self.approach(x, iterations, 1e-8)
            if self._residual(better) > residual / 10 and residual > rounding:
                better = better if self._residual(better) < residual else x
                for _ in range(iterations):  # Slow but sure, and a way out of BiCGSTAB's breakdowns.
                    better = self._relax(self.b, better)
            before, x, residual = residual, better, self._residual(better)
            if residual > before / 10:
                if residual <= rounding:
                    break
                if iterations == 100 and (width := self._width()) <= MAX_WIDTH:
                    factorised = partial(_factorised, self.matrix, self.b, self.gamma)
                    return factorised() if len(x) * width**2 <= QUICK_WORK else killable(factorised)
                if (iterations := 2 * iterations) > 100_000:
                    raise RunError(f"a linear solve stalled at a relative residual of {residual:.2g}")
        return x

    def _vector(self, x: Array) -> Array:
        return np.require(checks.shaped(x, "x", self.b.shape), np.float64, ("C", "W"))

    def _relax(self, b: Array, x: Array) -> Array:
        new = np.empty_like(b)
        in_blocks(passes.relax, self._blocks, self._rows, b, self.gamma, self._vector(x), new)
        return new

    def _residual(self, x: Array) -> float:
        _, low, high = self.step(x)
        return float(max(high, -low) / max(np.abs(x).max(), np.abs(self.b).max(), 1e-300))

    def _width(self) -> float:
        """The mean bandwidth in a good order. Hubs do not count: a factorisation leaves them to the last."""
        graph = sparse.csr_array(self.matrix + self.matrix.T + sparse.eye_array(len(self.b)))
        ordinary = np.diff(graph.indptr) <= 10 * np.sqrt(len(self.b))
        if not ordinary.any():
            return len(self.b) / 2
        graph = graph[ordinary][:, ordinary]
        place = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
        return float(np.mean(place - np.minimum.reduceat(place[graph.indices], graph.indptr[:-1])))


def _factorised(matrix: Matrix, b: Array, gamma: float) -> Array:
    system = sparse.csc_array(sparse.eye_array(len(b)) - gamma * matrix)
    try:
        factors = linalg.splu(system)
    except RuntimeError:
        raise RunError("the chain ends so rarely that its equations are singular in float64") from None
    x = factors.solve(b)
    return np.asarray(x + factors.solve(b - system @ x))


def solve_among(chain: Matrix, b: Array, moving: Array) -> Array:
    """The undiscounted x = b + Mx among the ``moving`` states, and 0 in the others."""
    x = np.zeros(len(b))
    if moving.any():
        x[moving] = LinearSystem(sparse.csr_array(chain)[moving][:, moving], b[moving], 1.0).solve()
    return x
