"""What iterative solvers share: when to stop, and the proof that comes with the answer."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rlframe.arrays import Array
from rlframe.errors import InputError
from rlframe.mdp import checks
from rlframe.mdp.bellman import Backup, backup
from rlframe.mdp.bounds import Bound, backup_error, bound, precise_backup
from rlframe.mdp.episodic import EndingPolicy, NoFiniteValue
from rlframe.mdp.linear import LinearSystem
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.policy_system import PolicySystems
from rlframe.mdp.solver import Solution, Solver
from rlframe.wiring.spec import option

Step = Callable[[Backup], Array]
"""From the backup of the current values to the next values."""

MAX_VALUE = 1e150
log = logging.getLogger("rlframe")


@dataclass(frozen=True)
class PartialSolution(Solution):
    """A solution whose ``error_bound`` and policy hold only for some states."""

    vouched: Array
    """Those states, [S]. They include the start, and the policy never leaves them."""


class IterativeSolver(Solver):
    """A solver that states only its step. Whatever that does, the result's bound is true."""

    max_iterations: int = option(1_000_000, "Stop after this many iterations, converged or not.", ge=1)

    sweeps_when_undiscounted: ClassVar[bool] = True
    """False to skip the step at γ = 1 and leave all to the policy iteration that proves the answer."""

    @abstractmethod
    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        """The step for one solve; it may keep state. At γ = 1 it starts below V* and should stay there."""

    def solve(self, mdp: FiniteMDP, gamma: float) -> Solution:
        gamma = checks.discount(gamma)
        if mdp.max_reward > MAX_VALUE:
            raise InputError(("rewards", f"should be at most {MAX_VALUE:g} in size, or the values overflow"))
        if gamma < 1:
            return self.solve_discounted(mdp, gamma)
        try:
            return self._undiscounted(mdp)
        except NoFiniteValue as reason:
            log.warning("at gamma=1 %s; use a gamma below 1 or a finite horizon", reason)
            q = np.where(mdp.allowed, np.nan, -np.inf)
            return Solution(q.max(axis=1), q, mdp.allowed.argmax(axis=1), np.inf, False, 0)

    def solve_discounted(self, mdp: FiniteMDP, gamma: float) -> Solution:
        """Take steps until the bound holds in every state."""
        step = self.stepper(mdp, gamma)
        backed = _backup_of_zero(mdp)
        proof, iterations, best, best_at = bound(mdp, backed, gamma), 0, np.inf, 0
        while self.tol < proof.error < np.inf and iterations < self.max_iterations:
            backed = backup(mdp, step(backed), gamma)
            proof, iterations = bound(mdp, backed, gamma), iterations + 1
            if proof.error < 0.9 * best:
                best, best_at = proof.error, iterations
            if proof.error > self.tol and _at_the_floor(proof, iterations - best_at - best_at // 4, gamma):
                backed, proof = _polished(mdp, backed, proof, gamma, self.tol)
                if proof.error > self.tol:
                    log.warning("rounding keeps the error bound at %.2g, above tol=%g", proof.error, self.tol)
                break
        else:
            if proof.error > self.tol:
                log.warning("stopped after %d iterations with an error bound of %.2g", iterations, proof.error)
        q, v = backed.q, backed.v + proof.shift
        q += proof.shift
        v[mdp.terminal], q[mdp.terminal] = 0, np.where(mdp.allowed[mdp.terminal], 0, -np.inf)
        return Solution(v, q, backed.policy, proof.error, proof.error <= self.tol, iterations)

    def _undiscounted(self, mdp: FiniteMDP) -> Solution:
        step, best = self.stepper(mdp, 1.0), EndingPolicy(mdp)
        backed, settled = best.backed, not self.sweeps_when_undiscounted
        for iterations in range(1, self.max_iterations + 1):
            if not settled:
                backed = backup(mdp, step(backed), 1.0)
                settled = max(backed.high, -backed.low) <= max(self.tol, backup_error(mdp, backed.size))
                # Exact evaluations are dear, but only they notice unbounded values: space them out.
                due = iterations >= 16 and iterations.bit_count() == 1
                if not (settled or due or iterations == self.max_iterations):
                    continue
                best.consider(backed.policy)
            if not all(best.improve(self.tol) for _ in range(1 if settled else 1 + iterations // 8)):
                break
        if best.residual > self.tol:
            log.warning("stopped after %d iterations, %.2g from the optimality equation", iterations, best.residual)
        return Solution(best.v, best.backed.q, best.policy, np.inf, best.residual <= self.tol, iterations)


def _backup_of_zero(mdp: FiniteMDP) -> Backup:
    """Needs no pass over the transitions."""
    q = np.where(mdp.allowed, mdp.rewards, -np.inf)
    policy = q.argmax(axis=1)
    v = np.take_along_axis(q, policy[:, None], axis=1)[:, 0]
    return Backup(q, v, policy, float(v.min()), float(v.max()), 0.0)


def _at_the_floor(proof: Bound, stalled_for: int, gamma: float) -> bool:
    """Whether rounding has ended the progress. On a periodic chain it sustains a far larger oscillation."""
    if proof.error <= 4 * proof.rounding:
        return stalled_for > 10
    return stalled_for > 10 + 1 / (1 - gamma) and proof.error <= 4 * proof.rounding / (1 - gamma)


def _polished(mdp: FiniteMDP, backed: Backup, proof: Bound, gamma: float, tol: float) -> tuple[Backup, Bound]:
    """The best that a few steps of policy iteration can prove, with the values in extended precision."""
    best, systems = (backed, proof), PolicySystems(mdp, gamma)
    v = systems.of(backed.policy).solve(backed.v + proof.shift).astype(np.longdouble)
    for _ in range(5):
        backed, change, proof = precise_backup(mdp, v, gamma)
        if proof.error < best[1].error:
            best = backed, proof
        if proof.error <= tol:
            break
        v += LinearSystem(systems.of(backed.policy).matrix, change, gamma).solve()
    return best
