import numpy as np

from rlframe import Array, kernel
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, Step, Tables, best_action, tables


class PrioritizedSweeping(IterativeSolver):
    """Backs up the state with the largest Bellman error, then raises the priority of its predecessors.

    V(s) ← max_a E[r + γV(s')]        priority(p) += γ max_a P(s|p,a) |ΔV(s)|

    An iteration is S such backups.
    """

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        predecessors = influences(mdp)

        def step(backed: Backup) -> Array:
            v = backed.v.copy()
            _sweep(tables(mdp), gamma, v, *predecessors)
            return v

        return step


def influences(mdp: FiniteMDP) -> tuple[Array, Array, Array]:
    """For each state s, where its list begins; and in the lists, each predecessor p and max_a P(s|p,a)."""
    arrivals = mdp.transitions.tocsc()
    arrivals.sum_duplicates()
    state = arrivals.indices // mdp.num_actions
    successor = np.repeat(np.arange(mdp.num_states), np.diff(arrivals.indptr))
    first = np.flatnonzero(np.diff(state, prepend=-1) | np.diff(successor, prepend=-1))
    weight = np.maximum.reduceat(arrivals.data * mdp.allowed.ravel()[arrivals.indices], first)
    return first.searchsorted(arrivals.indptr), state[first], weight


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
