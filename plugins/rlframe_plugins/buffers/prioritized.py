"""Proportional prioritised replay (Schaul et al., 2016, arXiv:1511.05952).

A transition with the error δ is drawn with a probability P ∝ (|δ| + ε)^α. Its loss is weighted by
P^−β, scaled so that the largest weight in the batch is 1. A new transition gets the highest priority so far.
"""

import numpy as np

from rlframe import Array, Context, ReplayBuffer, State, Transition, UnitSchedule, kernel, option
from rlframe.replay import Ring, RingSpec

FAN = 8
"""The children of a node of the sum tree. They fill one cache line, and a million leaves are 7 levels deep."""


class Prioritized(RingSpec):
    """Samples transitions in proportion to their last TD error, with n-step rewards (Schaul et al., 2016)."""

    alpha: float = option(0.6, "The power of the error in a priority; 0 is uniform.", ge=0, le=1)
    beta: UnitSchedule = option({"start": 0.4, "end": 1}, "How much of the sampling bias the weights undo.")
    min_error: float = option(1e-6, "Added to every error, so that each transition can be drawn.", ge=1e-30)

    extra_bytes = 10

    def build(self, context: Context) -> ReplayBuffer:
        return PrioritizedRing(self, context)


class PrioritizedRing(Ring[Prioritized]):
    transient = (*Ring.transient, "priorities")

    def __init__(self, spec: Prioritized, context: Context) -> None:
        super().__init__(spec, context)
        self.priorities = SumTree(spec.capacity)
        self.highest = 1.0

    def add(self, transition: Transition) -> None:
        slots = np.arange(self.added, self.added + len(transition)) % self.spec.capacity
        super().add(transition)
        self.priorities.set(slots, np.full(len(slots), self.highest))

    def draw(self, size: int) -> tuple[Array, Array]:
        """One draw from each of ``size`` equal shares of the total priority."""
        slots = self.priorities.find((np.arange(size) + self.rng.random(size)) / size)
        priority = self.priorities.leaves.take(slots)
        weight = (priority.min() / priority) ** self.spec.beta.at(self.added, self.context.steps)
        return slots, weight.astype(np.float32)

    def prioritize(self, slot: Array, error: Array) -> None:
        if np.shape(error) != np.shape(slot):
            raise ValueError(f"the errors should have the shape {list(np.shape(slot))}, not {list(np.shape(error))}")
        priority = (np.abs(error, dtype=np.float64) + self.spec.min_error) ** self.spec.alpha
        self.priorities.set(np.asarray(slot, np.int64), priority)
        self.highest = max(self.highest, float(priority.max()))

    def state_dict(self) -> State:
        return super().state_dict() | {"priorities": self.priorities.leaves[: len(self)]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.priorities = SumTree(self.spec.capacity)
        self.priorities.set(np.arange(len(self)), state["priorities"])


class SumTree:
    """Levels of sums in one array, from the leaves up. A sum is always made afresh, so rounding never builds up."""

    def __init__(self, size: int) -> None:
        groups = [-(-size // FAN)]
        while groups[-1] > 1:
            groups.append(-(-groups[-1] // FAN))
        self.starts = FAN * np.cumsum([0, *groups])
        """Where each level begins. The last is the root alone."""
        self.nodes = np.zeros(self.starts[-1] + 1)
        self.leaves = self.nodes[:size]

    def set(self, slots: Array, values: Array) -> None:
        self.leaves[slots] = values
        _add_up(self.nodes, self.starts, slots % len(self.leaves))

    def find(self, shares: Array) -> Array:
        """The leaves at which the running sum passes these shares of the total. Never an empty one."""
        return _descend(self.nodes, self.starts, shares * self.nodes[-1])


@kernel
def _add_up(nodes: Array, starts: Array, places: Array) -> None:
    for level in range(len(starts) - 1):
        for row in range(len(places)):
            places[row] //= FAN
            total, first = 0.0, starts[level] + FAN * places[row]
            for child in range(FAN):
                total += nodes[first + child]
            nodes[starts[level + 1] + places[row]] = total


@kernel
def _descend(nodes: Array, starts: Array, masses: Array) -> Array:
    places = np.zeros(len(masses), np.int64)
    # Level by level, so that the cache misses of different draws overlap.
    for level in range(len(starts) - 2, -1, -1):
        for row in range(len(masses)):
            first, rest, chosen, passed = starts[level] + FAN * places[row], masses[row], 0, 0.0
            for child in range(FAN):
                mass = nodes[first + child]
                if (mass > 0) & (passed <= masses[row]):
                    chosen, rest = child, masses[row] - passed
                passed += mass
            places[row], masses[row] = FAN * places[row] + chosen, rest
    return places
