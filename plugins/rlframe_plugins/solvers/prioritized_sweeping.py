import numpy as np

from rlframe import Array, kernel
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, Step, Tables, best_action, follow, tables


class PrioritizedSweeping(IterativeSolver):
    """Backs up the state with the largest Bellman error, then raises the priority of its predecessors.

    V(s) ← max_a E[r + γV(s')]        priority(p) += γ max_a P(s|p,a) |ΔV(s)|

    An iteration is S such backups.
    """

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        influence = follow(mdp, mdp.allowed.argmax(axis=1))[0]
        for action in range(1, mdp.num_actions):
            policy = np.where(mdp.allowed[:, action], action, mdp.allowed.argmax(axis=1))
            influence = influence.maximum(follow(mdp, policy)[0])
        predecessors = influence.tocsc()

        def step(backed: Backup) -> Array:
            v = backed.v.copy()
            _sweep(tables(mdp), gamma, v, predecessors.indptr, predecessors.indices, predecessors.data)
            return v

        return step


@kernel
def _sweep(model: Tables, gamma: float, v: Array, indptr: Array, predecessor: Array, weight: Array) -> None:
    states = len(v)
    tree = np.zeros(2 * states)  # Leaf `states + s` is the priority of s; node i is the larger of 2i and 2i+1.
    for s in range(states):
        _prioritise(tree, states + s, abs(best_action(model, gamma, v, s)[1] - v[s]))
    for _ in range(states):
        if tree[1] == 0:
            break
        node = 1
        while node < states:
            node = 2 * node + (tree[2 * node + 1] > tree[2 * node])
        s = node - states
        value = best_action(model, gamma, v, s)[1]
        change, v[s] = abs(value - v[s]), value
        _prioritise(tree, node, 0.0)
        for k in range(indptr[s], indptr[s + 1]):
            leaf = states + predecessor[k]
            _prioritise(tree, leaf, tree[leaf] + gamma * weight[k] * change)


@kernel
def _prioritise(tree: Array, node: int, priority: float) -> None:
    while node >= 1 and tree[node] != priority:
        tree[node] = priority
        priority, node = max(priority, tree[node ^ 1]), node // 2
