import numpy as np

from rlframe import Array, option
from rlframe.mdp import Backup, FiniteMDP, IterativeSolver, LinearSystem, Step, sweep_in_place

SLOW = 0.8
"""A chain mixes slowly if a sweep leaves more than this share of the span of the change."""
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
        if self.sweeps is not None:
            count = self.sweeps
            return lambda backed: partly_evaluated(mdp, backed, gamma, count)
        if gamma == 1:  # The greedy policy may never end, and then it has no value to approach.
            return lambda backed: sweep_in_place(mdp, partly_evaluated(mdp, backed, gamma, 10), gamma)
        return AdaptiveEvaluation(mdp, gamma, self.tol)


def partly_evaluated(mdp: FiniteMDP, backed: Backup, gamma: float, sweeps: int) -> Array:
    system, v = LinearSystem.of_policy(mdp, backed.policy, gamma), backed.v
    for _ in range(sweeps):
        v = system.step(v)[0]
    return v


class AdaptiveEvaluation:
    """Plain sweeps for as long as they work, and Krylov steps from then on.

    Where the chain mixes well, sweeps leave only a constant error, which the bound removes. Where
    it does not, as on a grid, they gain just γ each and move news of a reward by one state.
    """

    def __init__(self, mdp: FiniteMDP, gamma: float, tol: float) -> None:
        self.mdp, self.gamma = mdp, gamma
        self.enough = tol * (1 - gamma)
        """A span of Tv − v that meets the tolerance with room to spare."""
        self.mixes, self.policy = True, np.full(mdp.num_states, -1)
        self.best, self.stalled = np.inf, 0
        self.system: LinearSystem

    def __call__(self, backed: Backup) -> Array:
        changed = np.count_nonzero(backed.policy != self.policy) / self.mdp.num_states
        if changed:
            self.policy, self.system = (
                backed.policy,
                LinearSystem.of_policy(self.mdp, backed.policy, self.gamma),
            )
        span, v = backed.high - backed.low, backed.v
        self.best, self.stalled = (span, 0) if span < self.best / 2 else (self.best, self.stalled + 1)
        if self.mixes and self.stalled < PATIENCE:
            # Precision is wasted on a policy that is about to change.
            v = self._swept(v, span, max(self.enough, span * changed**2 / 10))
            if self.mixes:
                return v
        elif self.stalled < PATIENCE:
            v = self.system.approach(v, 10, max(1e-3, self.enough / (10 * span + self.enough)))
        else:  # Krylov steps have no guarantee, but policy iteration does.
            v = self.system.solve(v)
        for _ in range(2):
            v = sweep_in_place(self.mdp, v, self.gamma)
        return v

    def _swept(self, v: Array, span: float, target: float) -> Array:
        slow = 0
        while span > target and self.mixes:
            v, low, high = self.system.step(v)
            slow += high - low > SLOW * span
            span, self.mixes = high - low, slow < 5
        return v
