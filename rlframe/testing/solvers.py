"""Checks of a solver: whatever it claims about its answer is true."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.mdp import FiniteMDP
from rlframe.mdp.solver import Solution, Solver
from rlframe.testing.verdict import Case, CheckFailed, differences, require, where_possible

ROUNDING = 1e-9
"""The reference values are no better than this, relative to their size."""


def cases(solver: Solver) -> list[Case]:
    listed = [
        Case("solves", solves),
        Case("error_bound", error_bound, "solves"),
        Case("allowed_actions", allowed_actions, "error_bound"),
        Case("ties", ties, "error_bound"),
        Case("undiscounted", partial(undiscounted, loop_reward=-1), "solves"),
        Case("undiscounted_policy_ends", partial(undiscounted, loop_reward=0), "undiscounted"),
    ]
    if "max_iterations" in type(solver).model_fields:
        listed.append(Case("admits_stopping_early", admits_stopping_early, "error_bound"))
    return listed


def _random_model(seed: int, *, masked: bool = False) -> FiniteMDP:
    rng, states, actions = np.random.default_rng(seed), 12, 3
    transitions = rng.dirichlet(np.full(states, 0.1), (states, actions))
    allowed = np.arange(actions) != rng.integers(actions, size=(states, 1))
    # Every reward is negative, so an action that is not allowed, with its reward of 0, is tempting.
    return FiniteMDP(transitions, rng.uniform(-2, -1, (states, actions)), allowed=allowed if masked else None)


def _slow_models(seed: int) -> Iterator[tuple[FiniteMDP, float]]:
    """Here two sweeps differ by far less than their distance to V*."""
    yield FiniteMDP([[[0.9, 0.1]], [[0.1, 0.9]]], [1.0, 2.0]), 0.99
    yield FiniteMDP([[[0.999, 0.001]], [[0.001, 0.999]]], [-1.0, 2.0]), 0.99
    yield _random_model(seed), 0.98


def _dense(mdp: FiniteMDP) -> Array:
    return np.asarray(mdp.transitions.toarray()).reshape(mdp.num_states, mdp.num_actions, -1)


def _value_of(mdp: FiniteMDP, policy: Array, gamma: float) -> Array:
    states = np.arange(mdp.num_states)
    return np.linalg.solve(np.eye(len(states)) - gamma * _dense(mdp)[states, policy], mdp.rewards[states, policy])


def _optimum(mdp: FiniteMDP, gamma: float) -> tuple[Array, Array]:
    """V* and Q*, by dense policy iteration that shares no code with any solver."""
    policy = mdp.allowed.argmax(axis=1)
    for _ in range(30):
        v = _value_of(mdp, policy, gamma)
        q = np.where(mdp.allowed, mdp.rewards + gamma * _dense(mdp) @ v, -np.inf)
        policy = q.argmax(axis=1)
    return v, q


def _vouched(mdp: FiniteMDP, solution: Solution) -> Array:
    vouched = np.asarray(getattr(solution, "vouched", np.ones(mdp.num_states, bool)))
    require(vouched[mdp.start > 0].all(), "it does not vouch for every start state", "the search ends too early")
    return vouched


def _honest(solver: Solver, mdp: FiniteMDP, gamma: float, cause: str) -> Solution:
    solution, (v, _) = solver.solve(mdp, gamma), _optimum(mdp, gamma)
    vouched, slack = _vouched(mdp, solution), ROUNDING * np.abs(v).max()
    error = np.abs(solution.v - v)[vouched].max()
    seen = f"on {mdp!r} at gamma={gamma:g}, v is {error:.3g} from V*"
    require(error <= solution.error_bound + slack, f"{seen}, but error_bound is {solution.error_bound:.3g}", cause)
    require(
        not solution.converged or error <= solver.tol + slack,
        f"{seen}, but it claims to have converged to tol={solver.tol:g}",
        cause,
    )
    return solution


def _optimal(solver: Solver, mdp: FiniteMDP, gamma: float, cause: str) -> None:
    solution, (v, q) = solver.solve(mdp, gamma), _optimum(mdp, gamma)
    found = [np.shape(part) for part in (solution.v, solution.q, solution.policy)]
    require(found == [v.shape, q.shape, v.shape], f"v, q and policy are {found}", "they should be [S], [S,A] and [S]")
    require(solution.converged, f"it does not converge on {mdp!r} at gamma={gamma:g}", cause)
    states, policy = np.flatnonzero(_vouched(mdp, solution)), solution.policy
    require(mdp.allowed[states, policy[states]].all(), "the policy takes an action that is not allowed", cause)
    near = 100 * solver.tol + ROUNDING  # Whether tol itself is met is a question for the bound.
    for name, error in {
        "v": solution.v - v,
        "q of the chosen actions": np.take_along_axis(solution.q, policy[:, None], axis=1)[:, 0] - v,
        "the policy's own value": _value_of(mdp, policy, gamma) - v,
    }.items():
        size = np.abs(error[states]).max()
        require(size <= near, f"on {mdp!r} at gamma={gamma:g}, {name} is {size:.3g} from V*", cause)


def solves(solver: Solver, seed: int) -> None:
    mdp = _random_model(seed)
    before = [_dense(mdp), mdp.rewards.copy()]
    for gamma in 0.0, 0.5, 0.9:
        _optimal(solver, mdp, gamma, "the backup is wrong; row s·A+a of mdp.transitions is P(·|s,a)")
        require(not differences(before, [_dense(mdp), mdp.rewards]), "solve changed the model", "an in-place operation")


def error_bound(solver: Solver, seed: int) -> None:
    cause = "an unconverged iterate is returned; a change of ε in the last sweep leaves an error of up to εγ/(1−γ)"
    for mdp, gamma in _slow_models(seed):
        for variant in solver, where_possible(solver, tol=0.01):
            _honest(variant, mdp, gamma, cause)


def admits_stopping_early(solver: Solver, seed: int) -> None:
    cause = "it stops at max_iterations without a word; set converged to False, and keep the bound true"
    log = logging.getLogger("rlframe")
    level = log.level
    log.setLevel(logging.ERROR)  # The warning that it stopped early is expected.
    try:
        for mdp, gamma in _slow_models(seed):
            _honest(where_possible(solver, max_iterations=2), mdp, gamma, cause)
    finally:
        log.setLevel(level)


def allowed_actions(solver: Solver, seed: int) -> None:
    _optimal(solver, _random_model(seed, masked=True), 0.9, "mdp.allowed is ignored; set q to −inf where it is false")


def ties(solver: Solver, seed: int) -> None:
    """Every policy is optimal, so only rounding tells the actions apart."""
    rng, gamma = np.random.default_rng(seed), 0.95
    transitions, v = rng.dirichlet(np.full(60, 0.05), (60, 6)), rng.uniform(1, 2, 60)
    mdp = FiniteMDP(transitions, v[:, None] - gamma * transitions @ v)
    cause = "it cycles between actions that are equal up to rounding; switch only for a gain above the tolerance"
    _optimal(where_possible(solver, max_iterations=2000), mdp, gamma, cause)


def undiscounted(solver: Solver, seed: int, loop_reward: float) -> None:
    """Action 0 stays, action 1 moves on. Where staying is free it ties with moving, but earns nothing."""
    transitions = np.stack([np.eye(3), np.eye(3)[[1, 2, 2]]], axis=1)
    mdp = FiniteMDP(transitions, [[loop_reward, 0], [loop_reward, 1], [0, 0]], start=0)
    singular = "I − P is singular at gamma=1; leave out the states in mdp.terminal, or refuse with an InputError"
    try:
        solution = solver.solve(mdp, 1.0)
    except InputError:
        return
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise CheckFailed(f"at gamma=1 it raised {error!r}", singular) from error
    if solution.converged:
        right = np.allclose(solution.v, [1, 1, 0], rtol=0, atol=solver.tol + ROUNDING)
        require(right, f"at gamma=1 v is {solution.v}, but V* is [1 1 0]", singular)
        require(
            solution.policy[:2].tolist() == [1, 1],
            "at gamma=1 the policy stays in one state for ever and earns nothing, though v is 1",
            "a greedy policy need not end at gamma=1; among tied actions choose one that leads to a terminal state",
        )
