"""The linear system of a deterministic policy, kept up to date as the policy changes."""

import numpy as np
from scipy import sparse

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.kernels import in_blocks, kernel
from rlframe.mdp.linear import LinearSystem
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.passes import Rows, Tables, blocks, rows_of, tables


class PolicySystems:
    """Gives V = Πr + γΠPV for one policy after another.

    Sweeps over a compact copy of the chosen rows are three times quicker than over the model. Each
    state has a slot with some room to spare, so a new policy rewrites only the states that changed.
    """

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        self.mdp, self.gamma = mdp, gamma
        self._held = np.full(mdp.num_states, -1)
        self._system = LinearSystem(sparse.csr_array((mdp.num_states,) * 2), np.zeros(mdp.num_states), gamma)
        self.changed = mdp.num_states
        """In how many states the last policy differed from the one before."""

    def of(self, policy: Array) -> LinearSystem:
        """The system of ``policy`` [S]. It is valid until the next call."""
        mdp, source, policy = self.mdp, self.mdp.transitions, np.require(policy, np.int64, ("C", "W"))
        if policy.shape != self._held.shape or policy.min() < 0 or policy.max() >= mdp.num_actions:
            raise InputError(("policy", f"should hold an action for each of {mdp.num_states} states"))
        self.changed = int(np.count_nonzero(policy != self._held))
        if not self._write(policy):
            offsets = _lay_out(source.indptr, mdp.num_actions, policy)
            entries = np.empty(offsets[-1]), np.empty(offsets[-1], source.indices.dtype), offsets
            matrix = sparse.csr_array(entries, self._system.matrix.shape)
            self._system, self._held[:] = LinearSystem(matrix, self._system.b, self.gamma), -1
            self._write(policy)
        return self._system

    def _write(self, policy: Array) -> bool:
        matrix, model = self._system.matrix, tables(self.mdp)
        return all(in_blocks(_copy_rows, blocks(matrix), model, policy, self._held, rows_of(matrix), self._system.b))


@kernel
def _lay_out(indptr: Array, actions: int, policy: Array) -> Array:
    offsets = np.zeros(len(policy) + 1, indptr.dtype)
    for s in range(len(policy)):
        longest, chosen = 0, indptr[s * actions + policy[s] + 1] - indptr[s * actions + policy[s]]
        for row in range(s * actions, (s + 1) * actions):
            longest = max(longest, indptr[row + 1] - indptr[row])
        offsets[s + 1] = offsets[s] + min(longest, chosen + chosen // 4 + 1)
    return offsets


@kernel
def _copy_rows(first: int, end: int, model: Tables, policy: Array, held: Array, target: Rows, paid: Array) -> bool:
    """False as soon as a row does not fit its slot."""
    (indptr, successor, probability), rewards, _ = model
    offsets, slot_successor, slot_probability = target
    for s in range(first, end):
        if policy[s] == held[s]:
            continue
        row = s * rewards.shape[1] + policy[s]
        begin, at = np.uint64(indptr[row]), np.uint64(offsets[s])
        length, room = indptr[row + 1] - begin, offsets[s + 1] - at
        if length > room:
            return False
        for k in range(length):
            slot_successor[at + k], slot_probability[at + k] = successor[begin + k], probability[begin + k]
        for k in range(length, room):
            slot_successor[at + k], slot_probability[at + k] = s, 0.0
        held[s], paid[s] = policy[s], rewards[s, policy[s]]
    return True
