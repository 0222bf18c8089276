import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models import exact_optimum, quantecon_model, random_arrays, slippery_grid_arrays, small_mdps, textbook, toy_text
from rlframe import FiniteMDP, InputError, solve
from rlframe.mdp import evaluate_policy, follow, passes, reachable, state_occupancy
from rlframe_plugins.solvers import modified_policy_iteration
from rlframe_plugins.solvers.prioritized_sweeping import influences

SOLVERS = [
    "value_iteration",
    "policy_iteration",
    "modified_policy_iteration",
    "gauss_seidel",
    "prioritized_sweeping",
    "rtdp",
    "linear_program",
]
every_solver = pytest.mark.parametrize("solver", SOLVERS)


def covered(solution):
    return getattr(solution, "vouched", np.ones(len(solution.v), bool))


def true_error(solution, v):
    return max(abs(Fraction(solution.v[s]) - v[s]) for s in np.flatnonzero(covered(solution)))


@settings(max_examples=40)
@given(small_mdps(), st.sampled_from([0, 0.5, 0.9, 0.99, 0.999]))
def test_every_solver_agrees_with_quantecon(mdp, gamma):
    v = quantecon_model(mdp, gamma).solve("policy_iteration").v
    for solver in SOLVERS:
        solution = solve(mdp, solver, gamma)
        earned, states = evaluate_policy(mdp, solution.policy, gamma).v, covered(solution)
        assert solution.converged, solver
        assert solution.error_bound <= 1e-6
        assert np.abs(solution.v - v)[states].max() <= solution.error_bound + 1e-9, solver
        assert np.abs(earned - v)[states].max() <= 2e-6, solver
        assert (np.isneginf(solution.q) == ~mdp.allowed).all()


@settings(max_examples=100)
@given(
    small_mdps(most_states=5),
    st.sampled_from([0, 0.3, 0.9, 0.9999, 1 - 1e-9]),
    st.sampled_from([1, 3, 400]),
    st.sampled_from([1e-6, 1e-300]),
)
def test_the_bound_is_true_in_exact_arithmetic_however_the_solver_stops(mdp, gamma, cap, tol):
    v, _ = exact_optimum(mdp, gamma)
    for solver in SOLVERS:
        solution = solve(mdp, {"name": solver, "max_iterations": cap, "tol": tol}, gamma)
        assert true_error(solution, v) <= solution.error_bound, solver
        assert solution.converged == (solution.error_bound <= tol)


@given(small_mdps(most_states=5), st.sampled_from([0.9, 0.9999, 0.999999]))
def test_the_default_solver_bounds_q_too_with_gamma_near_one(mdp, gamma):
    solution, (_, q) = solve(mdp, gamma=gamma), exact_optimum(mdp, gamma)
    assert solution.converged
    assert np.abs(solution.q[mdp.allowed] - q[mdp.allowed].astype(float)).max() <= solution.error_bound


@settings(max_examples=30)
@given(small_mdps(most_states=5, episodic=True))
def test_undiscounted_solvers_find_the_best_policy_that_ends(mdp):
    def value(policy):
        chain, rewards = follow(mdp, policy)
        inner = chain.toarray() * ~mdp.terminal[:, None]
        return (
            np.linalg.solve(np.eye(len(inner)) - inner, rewards)
            if max(abs(np.linalg.eigvals(inner))) < 1 - 1e-9
            else None
        )

    values = [value(policy) for policy in itertools.product(*map(np.flatnonzero, mdp.allowed))]
    best = np.max([v for v in values if v is not None], axis=0)
    for solver in SOLVERS:
        solution = solve(mdp, solver, 1)
        assert solution.converged, solver
        np.testing.assert_allclose(solution.v, best, atol=1e-9)
        np.testing.assert_allclose(value(solution.policy), best, atol=1e-9)


@every_solver
def test_the_answer_is_the_fixed_point_not_an_early_iterate(solver):
    solution = solve(FiniteMDP([[0.9, 0.1], [0.1, 0.9]], [1, 2]), solver, 0.99)
    np.testing.assert_allclose(solution.v, [147.596154, 152.403846], atol=2e-6)


@every_solver
def test_frozen_lake_converges_at_gamma_0_999(solver):
    solution = solve(toy_text("FrozenLake8x8-v1"), solver, 0.999)
    assert solution.converged
    assert solution.v[0] == pytest.approx(0.893, abs=5e-4)


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("solver", SOLVERS[:-1])
def test_a_solver_that_hits_its_cap_says_so(solver, gamma, caplog):
    solution = solve(toy_text("FrozenLake8x8-v1"), {"name": solver, "max_iterations": 1}, gamma)
    assert not solution.converged
    assert "stopped after 1 iterations" in caplog.text


@every_solver
def test_one_undiscounted_step_to_the_end_is_not_singular(solver):
    assert solve(FiniteMDP([[0, 1], [0, 1]], [-1, 0]), solver, 1).v.tolist() == [-1, 0]


@every_solver
@pytest.mark.parametrize("slippery", [True, False])
def test_the_undiscounted_policy_ends_although_idling_ties(solver, slippery):
    mdp = toy_text("FrozenLake8x8-v1", is_slippery=slippery)
    solution = solve(mdp, solver, 1)
    assert solution.converged
    assert evaluate_policy(mdp, solution.policy, 1).expected_return == pytest.approx(1, abs=1e-9)
    assert state_occupancy(mdp, solution.policy, 1).sum() < 1e5


@every_solver
@pytest.mark.parametrize(
    ("outcomes", "reason"),
    [
        ([(0, 0, 0, 1, 1), (0, 1, 1, 5, 1), (1, 0, 1, 0, 1)], "unbounded: from state 0"),
        ([(0, 0, 1, 3, 1), (1, 0, 0, -2, 1), (0, 1, 2, 0, 1), (1, 1, 2, 0, 1), (2, 0, 2, 0, 1)], "unbounded: from"),
        ([(0, 0, 0, -1, 1)], "no policy ends from state 0"),
    ],
)
def test_unbounded_values_are_reported(solver, outcomes, reason, caplog):
    solution = solve(FiniteMDP.from_dynamics(outcomes), solver, 1)
    assert (solution.converged, solution.error_bound) == (False, np.inf)
    assert reason in caplog.text


@pytest.mark.parametrize("solver", ["modified_policy_iteration", "value_iteration"])
def test_a_paying_loop_that_slips_towards_a_distant_exit_is_reported(solver, caplog):
    transitions, _ = slippery_grid_arrays(60)
    transitions, rewards = transitions.tolil(), np.full(3600, -1)
    transitions[:4], rewards[0], rewards[1800] = np.eye(1, 3600).repeat(4, axis=0), 0, 50
    assert not solve(FiniteMDP(transitions, rewards), {"name": solver, "max_iterations": 1000}, 1).converged
    assert "unbounded" in caplog.text


def test_a_closed_region_that_pays_nothing_counts_as_the_end():
    assert solve(FiniteMDP([[0, 1, 0], [0, 0, 1], [0, 1, 0]], [2, 0, 0]), gamma=1).v.tolist() == [2, 0, 0]


@every_solver
def test_actions_equal_up_to_rounding_do_not_cycle(solver):
    mdp = FiniteMDP([[[0.1 + 0.2, 0.7], [0.3, 0.7]], [[0.7, 0.1 + 0.2], [0.7, 0.3]]], [[0.3, 0.1 + 0.2], [1, 1]])
    solution = solve(mdp, {"name": solver, "tol": 1e-300}, 0.9)
    assert solution.iterations < 1000
    assert solution.error_bound < 1e-12


def test_rounding_that_sustains_an_oscillation_does_not_stall_value_iteration():
    solution = solve(FiniteMDP([[0, 1], [1, 0]], [1, -1]), {"name": "value_iteration", "tol": 1e-12}, 0.999)
    assert solution.converged
    assert solution.v[0] == pytest.approx(1 / 1.999, abs=1e-12)


def test_rtdp_leaves_alone_what_the_policy_avoids():
    mdp = toy_text("CliffWalking-v1")
    solution = solve(mdp, "rtdp", 0.99)
    assert (solution.vouched == reachable(mdp, solution.policy)).all()
    assert solution.vouched.sum() == 14
    assert (solution.v - solve(mdp, gamma=0.99).v).max() > 1


def test_the_linear_program_needs_no_help_from_policy_iteration():
    assert solve(toy_text("Taxi-v4"), "linear_program", 0.99).iterations == 1


def test_the_linear_program_refuses_a_model_past_its_limit():
    with pytest.raises(InputError, match="at most 10,000 states"):
        solve(textbook("Forest", ages=10_001), "linear_program", 0.9)


def test_modified_policy_iteration_without_sweeps_is_value_iteration():
    mdp = toy_text("FrozenLake-v1")
    plain, some = (solve(mdp, {"sweeps": count}, 0.99) for count in (0, 10))
    assert (plain.v == solve(mdp, "value_iteration", 0.99).v).all()
    assert some.iterations < plain.iterations / 5


@pytest.mark.parametrize("solver", ["modified_policy_iteration", "policy_iteration", "gauss_seidel"])
@pytest.mark.parametrize("arrays", [lambda: random_arrays(1000, 3, 5), lambda: slippery_grid_arrays(40, 5)])
def test_models_split_among_threads_agree_with_quantecon(solver, arrays, monkeypatch):
    monkeypatch.setattr(passes, "BLOCK_ENTRIES", 500)
    mdp = FiniteMDP(*arrays())
    solution = solve(mdp, solver, 0.99)
    v = quantecon_model(mdp, 0.99).solve("modified_policy_iteration", epsilon=1e-9, max_iter=10_000).v
    assert np.abs(solution.v - v).max() <= solution.error_bound + 1e-9 < 1.01e-6
    assert (solve(mdp, solver, 0.99).v == solution.v).all()


def test_the_default_solver_crosses_a_long_maze_in_few_iterations():
    mdp = textbook("DynaMaze", rows=["S" + "." * 39, *["." * 40] * 38, "G" + "." * 39][::-1])
    solution = solve(mdp, gamma=0.99)
    assert mdp.start @ solution.v == pytest.approx(0.99**38, abs=1e-6)
    assert solution.iterations < 10


def test_the_default_solver_converges_even_if_krylov_steps_do_nothing(monkeypatch):
    monkeypatch.setattr(modified_policy_iteration, "KRYLOV_STEPS", 0)
    solution = solve(FiniteMDP(*slippery_grid_arrays(30, 5)), gamma=0.9999)
    assert solution.converged
    assert solution.iterations < 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gamma": 9.9}, "gamma: should be a number from 0 to 1"),
        ({"gamma": float("nan")}, "gamma"),
        ({"gamma": True}, "gamma"),
        ({"solver": "value_iteraton"}, "did you mean 'value_iteration'"),
        ({"solver": {"name": "rtdp", "tol": 0}}, "solver.tol"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        solve(textbook("Forest"), **arguments)


def test_a_predecessor_weighs_as_much_as_its_likeliest_allowed_way_there():
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(9), (9, 4)) * (rng.random((9, 4, 9)) < 0.2) + np.eye(9)[0]
    transitions[..., 4] = 0  # A state that nothing leads to.
    transitions /= transitions.sum(axis=2, keepdims=True)
    allowed = np.arange(4) != rng.integers(4, size=(9, 1))
    begins, predecessor, weight = influences(FiniteMDP(transitions, np.zeros(9), allowed=allowed))
    found = np.zeros((9, 9))
    np.add.at(found, (predecessor, np.repeat(np.arange(9), np.diff(begins))), weight)
    assert found == pytest.approx((transitions * allowed[..., None]).max(axis=1))
