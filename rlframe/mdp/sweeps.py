"""The compiled passes over a sparse matrix, from which every exact method is built."""

from typing import NamedTuple

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.kernels import in_blocks, kernel
from rlframe.mdp.checks import Matrix

BLOCK_ENTRIES = 300_000
"""Below this many entries, a thread of its own costs more than it saves."""
MAX_BLOCKS = 16


class Rows(NamedTuple):
    """A CSR matrix for kernels. Its indices are unsigned, which spares Numba a test for negative ones."""

    indptr: Array
    successor: Array
    probability: Array

    @staticmethod
    def of(matrix: Matrix) -> "Rows":
        unsigned = f"u{matrix.indices.itemsize}"
        return Rows(
            matrix.indptr.view(f"u{matrix.indptr.itemsize}"), matrix.indices.view(unsigned), matrix.data
        )

    def blocks(self, states: int) -> list[int]:
        """Edges that split the states. They follow from the matrix alone, so any machine gives one result."""
        count = min(MAX_BLOCKS, 1 << max(0, (len(self.probability) // BLOCK_ENTRIES).bit_length() - 1))
        return [states * block // count for block in range(count + 1)]


@kernel
def _back_up(
    first: int, end: int, indptr: Array, successor: Array, probability: Array, rewards: Array,
    allowed: Array, gamma: float, v: Array, q: Array, best: Array, policy: Array,
) -> tuple[float, float, float]:  # fmt: skip
    actions = rewards.shape[1]
    low, high, size = np.inf, -np.inf, 0.0
    for s in range(np.uint64(first), np.uint64(end)):
        top, choice = -np.inf, 0
        for a in range(actions):
            value, row = -np.inf, np.uint64(s * actions + a)
            if allowed[s, a]:
                total = 0.0
                for k in range(indptr[row], indptr[row + np.uint64(1)]):
                    total += probability[k] * v[successor[k]]
                value = rewards[s, a] + gamma * total
            q[s, a] = value
            choice = a if value > top else choice
            top = max(top, value)
        best[s], policy[s] = top, choice
        low, high, size = min(low, top - v[s]), max(high, top - v[s]), max(size, abs(v[s]))
    return low, high, size


def back_up(
    rows: Rows, rewards: Array, allowed: Array, gamma: float, v: Array
) -> tuple[Array, Array, Array, float, float, float]:
    """Q = r + γPv, its maximum and argmax, the least and greatest change to v, and max |v|."""
    q, best, policy = np.empty(rewards.shape), np.empty(len(v)), np.empty(len(v), np.int64)
    parts = in_blocks(_back_up, rows.blocks(len(v)), *rows, rewards, allowed, gamma, v, q, best, policy)
    low, high, size = zip(*parts, strict=True)
    return q, best, policy, min(low), max(high), max(size)
