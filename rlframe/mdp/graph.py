"""What can be reached in a chain, whatever the probabilities are. Matrices hold no explicit zeros."""

import numpy as np
from scipy.sparse import csgraph

from rlframe.arrays import Array
from rlframe.mdp.checks import Matrix


def steps_to(chain: Matrix, targets: Array) -> Array:
    """The fewest steps from each state to one marked in ``targets``; infinite where there is no way."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    return np.asarray(csgraph.dijkstra(chain.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True))


def closed_classes(chain: Matrix) -> Array:
    """A label for each state: that of its recurrent class, or −1 if it is transient."""
    count, label = csgraph.connected_components(chain, connection="strong")
    source = np.repeat(label, np.diff(chain.indptr))
    leaks = np.zeros(count, bool)
    leaks[source[source != label[chain.indices]]] = True
    return np.where(leaks[label], -1, label)
