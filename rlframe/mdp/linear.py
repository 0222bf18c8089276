"""Solves x = b + γMx for a sparse, substochastic M."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from rlframe.interfaces.records import Array
from rlframe.mdp.checks import Matrix


def fixed_point(matrix: Matrix, b: Array, gamma: float) -> Array:
    system = sparse.csc_array(sparse.eye_array(len(b)) - gamma * matrix)
    return np.asarray(linalg.splu(system).solve(b))


def visits_or_values(chain: Matrix, b: Array, moving: Array) -> Array:
    """The undiscounted x = b + Mx among the ``moving`` states, and 0 in the others."""
    x = np.zeros(len(b))
    if moving.any():
        x[moving] = fixed_point(chain[moving][:, moving], b[moving], 1.0)
    return x
