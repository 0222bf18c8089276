"""The compiled passes over a model, from which every exact method is built."""

import numpy as np

from rlframe.arrays import Array
from rlframe.kernels import in_blocks, kernel
from rlframe.mdp.checks import Matrix
from rlframe.mdp.model import FiniteMDP

BLOCK_ENTRIES = 300_000
"""Below this many entries, a thread of its own costs more than it saves."""
MAX_BLOCKS = 16

Rows = tuple[Array, Array, Array]
"""The ``indptr``, ``indices`` and ``data`` of a CSR matrix."""
Tables = tuple[Rows, Array, Array]
"""A model as kernels take it: its transitions, rewards and allowed actions."""


def rows_of(matrix: Matrix) -> Rows:
    """Indices are unsigned, which spares Numba a test for negative ones at every access."""
    indptr, indices = matrix.indptr, matrix.indices
    return indptr.view(f"u{indptr.itemsize}"), indices.view(f"u{indices.itemsize}"), matrix.data


def tables(mdp: FiniteMDP) -> Tables:
    return rows_of(mdp.transitions), mdp.rewards, mdp.allowed


def blocks(matrix: Matrix) -> list[int]:
    """Edges that split the states among threads. They depend on the matrix, never on the machine."""
    count = min(MAX_BLOCKS, 1 << max(0, (matrix.nnz // BLOCK_ENTRIES).bit_length() - 1))
    return [matrix.shape[1] * block // count for block in range(count + 1)]


@kernel
def expectation(rows: Rows, row: int, v: Array) -> float:
    indptr, successor, probability = rows
    total = 0.0
    for k in range(indptr[np.uint64(row)], indptr[np.uint64(row + 1)]):
        total += probability[k] * v[successor[k]]
    return total


@kernel
def _expectation_in_block(rows: Rows, row: int, first: int, end: int, new: Array, old: Array) -> float:
    """Other threads are writing the other blocks of ``new``, so their values come from ``old``."""
    indptr, successor, probability = rows
    total = 0.0
    for k in range(indptr[np.uint64(row)], indptr[np.uint64(row + 1)]):
        j = successor[k]
        total += probability[k] * (new[j] if np.uint64(j - first) < np.uint64(end - first) else old[j])
    return total


@kernel
def best_action(model: Tables, gamma: float, v: Array, state: int) -> tuple[int, float]:
    """One state's backup, for use inside kernels: the first best action and its value."""
    rows, rewards, allowed = model
    choice, top = 0, -np.inf
    for a in range(rewards.shape[1]):
        if allowed[state, a]:
            value = rewards[state, a] + gamma * expectation(rows, state * rewards.shape[1] + a, v)
            if value > top:
                choice, top = a, value
    return choice, top


@kernel
def back_up(
    first: int, end: int, model: Tables, gamma: float, v: Array, q: Array, best: Array, policy: Array
) -> tuple[float, float, float]:
    """Fill in Q = r + γPv, its maximum and argmax. Returns the least and greatest change, and max |v|."""
    rows, rewards, allowed = model
    actions = rewards.shape[1]
    low, high, size = np.inf, -np.inf, 0.0
    for state in range(first, end):
        s, choice, top = np.uint64(state), 0, -np.inf
        for a in range(actions):
            value = rewards[s, a] + gamma * expectation(rows, state * actions + a, v)
            q[s, a] = value = value if allowed[s, a] else -np.inf
            choice = a if value > top else choice
            top = max(top, value)
        best[s], policy[s] = top, choice
        low, high, size = min(low, top - v[s]), max(high, top - v[s]), max(size, abs(v[s]))
    return low, high, size


@kernel
def _optimise_in_place(first: int, end: int, model: Tables, gamma: float, old: Array, new: Array) -> None:
    rows, rewards, allowed = model
    actions = rewards.shape[1]
    for state in range(first, end):
        new[state] = old[state]
    for visit in range(first, 2 * end - first):
        state = visit if visit < end else 2 * end - 1 - visit
        s, top = np.uint64(state), -np.inf
        for a in range(actions):
            if allowed[s, a]:
                future = _expectation_in_block(rows, state * actions + a, first, end, new, old)
                top = max(top, rewards[s, a] + gamma * future)
        new[s] = top


def sweep_in_place(mdp: FiniteMDP, v: Array, gamma: float) -> Array:
    """New values from Gauss–Seidel backups, first to last state and back again."""
    old = np.require(v, np.float64, ("C", "W")).reshape(mdp.num_states)
    new = np.empty_like(old)
    in_blocks(_optimise_in_place, blocks(mdp.transitions), tables(mdp), float(gamma), old, new)
    return new


@kernel
def relax(first: int, end: int, rows: Rows, b: Array, gamma: float, old: Array, new: Array) -> None:
    """The same two passes for x = b + γMx."""
    for state in range(first, end):
        new[state] = old[state]
    for visit in range(first, 2 * end - first):
        state = visit if visit < end else 2 * end - 1 - visit
        s = np.uint64(state)
        new[s] = b[s] + gamma * _expectation_in_block(rows, state, first, end, new, old)


@kernel
def step(first: int, end: int, rows: Rows, b: Array, gamma: float, old: Array, new: Array) -> tuple[float, float]:
    """new = b + γM·old. Returns the least and greatest change."""
    low, high = np.inf, -np.inf
    for state in range(first, end):
        s = np.uint64(state)
        new[s] = value = b[s] + gamma * expectation(rows, state, old)
        low, high = min(low, value - old[s]), max(high, value - old[s])
    return low, high
