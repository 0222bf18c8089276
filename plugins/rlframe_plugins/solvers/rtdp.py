import logging

import numpy as np

from rlframe import Array, Solution, kernel, option
from rlframe.mdp import (
    Backup,
    FiniteMDP,
    IterativeSolver,
    PartialSolution,
    Step,
    Tables,
    backup,
    best_action,
    ceiling,
    optimistic_bound,
    tables,
)

log = logging.getLogger("rlframe")


class RTDP(IterativeSolver):
    """Real-time dynamic programming: backs up the states that greedy trials from the start visit.

    V(s_t) ← max_a E[r + γV(s')]        s_{t+1} ~ P(·|s_t, greedy action)

    Values start above V*, so a state that the greedy policy avoids need never be solved. An
    iteration is a batch of trials and one pass over the states that the greedy policy can reach.
    The bound holds for those states; elsewhere V is only an upper estimate. At γ = 1 no such start
    is known, and every state is solved.
    """

    trials: int = option(4, "Trials in each iteration.", ge=1, le=10_000)
    depth: int = option(100, "The most steps in a trial.", ge=1, le=10_000)
    seed: int = option(0, "Seeds the trials.", ge=0)

    def stepper(self, mdp: FiniteMDP, gamma: float) -> Step:
        rng, cumulative = np.random.default_rng(self.seed), np.cumsum(_start(mdp))

        def step(backed: Backup) -> Array:
            v = backed.v.copy()
            _run_trials(tables(mdp), gamma, v, mdp.terminal, cumulative, rng.random((self.trials, self.depth + 1)))
            return v

        return step

    def solve_discounted(self, mdp: FiniteMDP, gamma: float) -> Solution:
        rng, cumulative, starts = np.random.default_rng(self.seed), np.cumsum(_start(mdp)), np.flatnonzero(_start(mdp))
        model, v = tables(mdp), ceiling(mdp, gamma)
        highest = float(np.abs(v).max())
        policy, queue, seen = (np.zeros(mdp.num_states, np.int64) for _ in range(3))
        for iterations in range(1, self.max_iterations + 1):
            _run_trials(model, gamma, v, mdp.terminal, cumulative, rng.random((self.trials, self.depth + 1)))
            count, residual = _explore(model, gamma, v, starts, policy, queue, seen, iterations)
            proof, last = optimistic_bound(mdp, gamma, residual, highest), iterations == self.max_iterations
            if proof.error <= max(self.tol, 1.01 * proof.rounding) or last:
                # Values only fall, so none was ever larger in magnitude than at the start or now.
                proof = optimistic_bound(mdp, gamma, residual, max(highest, float(np.abs(v).max())))
                if proof.error <= max(self.tol, 1.01 * proof.rounding) or last:
                    break
            _back_up_in_reverse(model, gamma, v, queue[:count])
        if proof.error > self.tol:
            log.warning("stopped after %d iterations with an error bound of %.2g", iterations, proof.error)
        backed, vouched = backup(mdp, v, gamma), seen == iterations
        policy = np.where(vouched, policy, backed.policy)
        return PartialSolution(v, backed.q, policy, proof.error, proof.error <= self.tol, iterations, vouched)


def _start(mdp: FiniteMDP) -> Array:
    """If the start is not known, any state may be it."""
    return mdp.start if mdp.has_start else np.full(mdp.num_states, 1 / mdp.num_states)


@kernel
def _run_trials(model: Tables, gamma: float, v: Array, terminal: Array, start: Array, draws: Array) -> None:
    (indptr, successor, probability), rewards, _ = model
    for trial in draws:
        state = min(np.searchsorted(start, trial[0], side="right"), len(v) - 1)
        for draw in trial[1:]:
            if terminal[state]:
                break
            action, v[state] = best_action(model, gamma, v, state)
            row = state * rewards.shape[1] + action
            for k in range(indptr[row], indptr[row + 1]):
                state, draw = np.int64(successor[k]), draw - probability[k]
                if draw < 0:
                    break


@kernel
def _explore(
    model: Tables, gamma: float, v: Array, starts: Array, policy: Array, queue: Array, seen: Array, mark: int
) -> tuple[int, float]:
    """List what the greedy policy can reach. Returns how many states, and their largest residual."""
    (indptr, successor, probability), rewards, _ = model
    queue[: len(starts)], seen[starts] = starts, mark
    at, count, residual = 0, len(starts), 0.0
    while at < count:
        state, at = queue[at], at + 1
        policy[state], value = best_action(model, gamma, v, state)
        residual = max(residual, abs(value - v[state]))
        row = state * rewards.shape[1] + policy[state]
        for k in range(indptr[row], indptr[row + 1]):
            if probability[k] > 0 and seen[successor[k]] != mark:
                queue[count], seen[successor[k]], count = successor[k], mark, count + 1
    return count, residual


@kernel
def _back_up_in_reverse(model: Tables, gamma: float, v: Array, states: Array) -> None:
    for state in states[::-1]:
        v[state] = best_action(model, gamma, v, state)[1]
