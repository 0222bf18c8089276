import numpy as np

from rlframe import Array, option
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, LinearSystem, PolicySystems, Step, sweep_in_place

SLOW = 0.8
"""A chain mixes slowly if a sweep leaves more than this share of the span of the change."""
KRYLOV_STEPS = 16
IMPROVING_SWEEPS = 2
PATIENCE = 30
"""How many inexact evaluations may pass without progress."""


class ModifiedPolicyIteration(IterativeSolver):
    """Policy iteration with partial evaluation. The best general method, and the default.

    π_k = greedy(V_k)        V_{k+1} = (T^{π_k})^m T V_k
    """

    sweeps: int | None = option(
        None, "The sweeps m of each evaluation; null suits the evaluation to the model.", ge=0, le=1_000_000
    )

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        systems, count = PolicySystems(mdp, gamma), self.sweeps
        if count is not None:
            return lambda backed: partly_evaluated(systems, backed, count)
        if gamma == 1:  # The greedy policy may never end, and then it has no value to approach.
            return lambda backed: sweep_in_place(mdp, partly_evaluated(systems, backed, 10), gamma)
        return AdaptiveEvaluation(systems, self.tol)


def partly_evaluated(systems: PolicySystems, backed: Backup, sweeps: int) -> Array:
    system, v = systems.of(backed.policy), backed.v
    for _ in range(sweeps):
        v = system.step(v)[0]
    return v


class AdaptiveEvaluation:
    """Plain sweeps for as long as they work, and Krylov steps from then on.

    Where the chain mixes well, sweeps leave only a constant error, which the bound removes. Where
    it does not, as on a grid, they gain just γ each and move news of a reward by one state.
    """

    def __init__(self, systems: PolicySystems, tol: float) -> None:
        self.systems = systems
        self.enough = tol * (1 - systems.gamma)
        """A span of Tv − v that meets the tolerance with room to spare."""
        self.mixes, self.best, self.stalled = True, np.inf, 0

    def __call__(self, backed: Backup) -> Array:
        system, span, v = self.systems.of(backed.policy), backed.high - backed.low, backed.v
        self.best, self.stalled = (span, 0) if span < self.best / 2 else (self.best, self.stalled + 1)
        self.mixes &= self.stalled < 3  # Quick evaluations, but improvements that creep along a path.
        if self.stalled >= PATIENCE:  # Krylov steps have no guarantee, but policy iteration does.
            v = system.solve(v)
        elif self.mixes:
            # Precision is wasted on a policy that is about to change.
            changed = self.systems.changed / len(v)
            v = self._swept(system, v, span, max(self.enough, span * changed / 10))
            if self.mixes:
                return v
        else:
            v = system.approach(v, KRYLOV_STEPS, max(1e-3, self.enough / (10 * span + self.enough)))
        for _ in range(IMPROVING_SWEEPS):
            v = sweep_in_place(self.systems.mdp, v, self.systems.gamma)
        return v

    def _swept(self, system: LinearSystem, v: Array, span: float, target: float) -> Array:
        slow = 0
        while span > target and self.mixes:
            v, low, high = system.step(v)
            slow += high - low > SLOW * span
            span, self.mixes = high - low, slow < 5
        return v
