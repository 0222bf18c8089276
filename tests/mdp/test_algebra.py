import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from models import random_arrays, slippery_grid_arrays, small_mdps, textbook, toy_text, two_states
from rlframe import FiniteMDP, InputError, RunError, solve
from rlframe import mdp as algebra

LOGITS = [[0.5, 0], [-0.5, 0]]
gammas = st.sampled_from([0, 0.5, 0.95])


def some_logits(mdp):
    return np.random.default_rng(0).normal(size=mdp.allowed.shape)


def some_policy(mdp):
    return algebra.softmax_policy(mdp, some_logits(mdp))


@pytest.mark.parametrize("method", ["linear", "iterative"])
def test_values_of_the_two_state_model(method):
    values = algebra.evaluate_policy(two_states(), algebra.softmax_policy(two_states(), LOGITS), 0.9, method=method)
    assert_allclose(values.v, [7.420416, 7.706600], atol=5e-7, rtol=0)
    assert_allclose(values.q.ravel(), [7.729887, 6.910183, 5.807157, 8.858670], atol=5e-7, rtol=0)
    assert values.expected_return == values.v[0]


def test_occupancy_gradient_and_four_step_return_of_the_two_state_model():
    mdp = two_states()
    policy, from_second = algebra.softmax_policy(mdp, LOGITS), FiniteMDP(mdp.transitions, mdp.rewards, start=1)
    assert_allclose(algebra.state_occupancy(mdp, policy, 0.9), [5.117472, 4.882528], atol=5e-7, rtol=0)
    assert_allclose(algebra.state_occupancy(from_second, policy, 0.9), [3.948986, 6.051014], atol=5e-7, rtol=0)
    assert_allclose(algebra.policy_gradient(mdp, LOGITS, 0.9)[:, 0], [0.985796, -3.501343], atol=5e-7, rtol=0)
    assert algebra.finite_horizon_values(mdp, policy, 4, 0.9)[0] == pytest.approx(2.448143, abs=5e-7)


@given(small_mdps(), gammas)
def test_both_operators_contract_by_gamma_towards_their_fixed_points(mdp, gamma):
    policy, u = some_policy(mdp), np.random.default_rng(1).normal(size=mdp.num_states)
    for operator, fixed in (
        (lambda v: algebra.bellman_expectation(mdp, policy, v, gamma), algebra.evaluate_policy(mdp, policy, gamma).v),
        (lambda v: algebra.bellman_optimality(mdp, v, gamma), solve(mdp, {"tol": 1e-11}, gamma).v),
    ):
        assert_allclose(operator(fixed + 1), fixed + gamma, atol=1e-9)
        assert np.abs(operator(u) - fixed).max() <= gamma * np.abs(u - fixed).max() + 1e-9


@given(small_mdps(), gammas)
def test_occupancy_gives_the_return_and_the_policy_back(mdp, gamma):
    policy = some_policy(mdp)
    measure, values = algebra.occupancy(mdp, policy, gamma), algebra.evaluate_policy(mdp, policy, gamma)
    assert (measure * mdp.rewards).sum() == pytest.approx(values.expected_return, abs=1e-9)
    assert_allclose(algebra.occupancy(mdp, policy, gamma, normalise=True), (1 - gamma) * measure, atol=1e-12)
    assert_allclose(algebra.occupancy(mdp, algebra.policy_from_occupancy(mdp, measure), gamma), measure, atol=1e-9)
    assert_allclose((policy * np.where(mdp.allowed, values.advantage, 0)).sum(axis=1), 0, atol=1e-9)


@given(st.tuples(small_mdps(), gammas) | st.tuples(small_mdps(episodic=True), st.just(1)))
def test_the_policy_gradient_matches_finite_differences(problem):
    mdp, gamma = problem
    logits, direction = some_logits(mdp), np.random.default_rng(2).normal(size=mdp.allowed.shape)
    ahead, behind = (
        algebra.evaluate_policy(mdp, algebra.softmax_policy(mdp, logits + step * direction), gamma).expected_return
        for step in (1e-5, -1e-5)
    )
    slope = (algebra.policy_gradient(mdp, logits, gamma) * direction).sum()
    assert slope == pytest.approx((ahead - behind) / 2e-5, rel=1e-5, abs=1e-6)


@given(small_mdps(), gammas)
def test_greedy_improvement_is_never_worse(mdp, gamma):
    policy = some_policy(mdp)
    improved = algebra.greedy_policy(algebra.evaluate_policy(mdp, policy, gamma).q)
    assert algebra.compare_policies(mdp, improved, policy, gamma) in ("better", "equal")


def test_the_order_of_policies_is_partial():
    mdp = FiniteMDP([[[1, 0], [1, 0]], [[0, 1], [0, 1]]], [[0, 1], [0, 3]])
    orders = [algebra.compare_policies(mdp, [1, 0], other, 0.5) for other in ([0, 0], [1, 1], [1, 0], [0, 1])]
    assert orders == ["better", "worse", "equal", "incomparable"]
    assert algebra.suboptimality(mdp, [0, 1], 0.5) == pytest.approx(2, abs=1e-6)


@given(small_mdps())
def test_the_stationary_distribution_is_the_long_run_average_from_the_start(mdp):
    policy = mdp.allowed.argmax(axis=1)
    lazy = (algebra.follow(mdp, policy)[0].toarray() + np.eye(mdp.num_states)) / 2
    expected = mdp.start @ np.linalg.matrix_power(lazy, 2**16)
    assert_allclose(algebra.stationary_distribution(mdp, policy), expected, atol=1e-9)


def test_a_stationary_distribution_may_span_more_than_float64():
    states = 2000
    chain = sparse.diags_array([0.2, 0.8], offsets=[-1, 1], shape=(states, states), format="lil")
    chain[0, 0], chain[-1, -1] = 0.2, 0.8
    distribution = algebra.stationary_distribution(algebra.MarkovChain(chain))
    assert_allclose(distribution[-3:], [0.75 / 16, 0.75 / 4, 0.75])


def test_at_gamma_one_an_idle_loop_is_worth_nothing_and_a_paying_one_is_refused():
    lake, grid = toy_text("FrozenLake8x8-v1"), textbook("SmallGridworld")
    assert algebra.evaluate_policy(lake, np.zeros(65), 1).expected_return == 0
    with pytest.raises(InputError, match="returns to state 1 for ever"):
        algebra.evaluate_policy(grid, np.zeros(16), 1)
    with pytest.raises(InputError, match="for ever"):
        algebra.occupancy(grid, np.zeros(16), 1)


def test_iterative_evaluation_does_not_stop_early_in_silence():
    with pytest.raises(RunError, match="did not reach"):
        algebra.evaluate_policy(two_states(), [0, 0], 0.99, method="iterative", max_iterations=5)


def test_the_best_action_depends_on_the_time_left():
    plan = algebra.backward_induction(textbook("Forest"), 3, 0.9)
    assert plan.policy[:, 1].tolist() == [0, 0, 1]
    assert algebra.backward_induction(textbook("Forest"), 1, final=[100, 0, 0]).v[0].tolist() == [100, 101, 102]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (None, "required"),
        ([0, 2], "from 0 to 1"),
        ([[1, 0], [0.5, 0.6]], "state 1 sum to 1.1"),
        ([1, 0], "state 0, action 1 is not allowed"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    mdp = FiniteMDP(two_states().transitions, [0, 1], allowed=[[1, 0], [1, 1]])
    with pytest.raises(InputError, match=message):
        algebra.evaluate_policy(mdp, policy, 0.9)


def shuffled_cycle(states):
    order = np.random.default_rng(0).permutation(states)
    return sparse.csr_array((np.ones(states), (order, np.roll(order, 1)))), np.sin(order)


@pytest.mark.parametrize(
    "arrays", [lambda: random_arrays(10_000, 2, 5), lambda: slippery_grid_arrays(100), lambda: shuffled_cycle(10_000)]
)
def test_large_models_are_evaluated_exactly_in_sparse_memory(arrays):
    algebra.occupancy(FiniteMDP(*slippery_grid_arrays(30)), np.zeros(900), 0.9)  # Loads the kernels.
    mdp = FiniteMDP(*arrays(), start=0)
    policy = some_policy(mdp)
    chain, rewards = algebra.follow(mdp, policy)
    tracemalloc.start()
    values, measure = algebra.evaluate_policy(mdp, policy, 0.999), algebra.occupancy(mdp, policy, 0.999)
    stationary, peak = algebra.stationary_distribution(mdp, policy), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert np.abs(rewards + 0.999 * (chain @ values.v) - values.v).max() < 1e-10
    assert (measure * mdp.rewards).sum() == pytest.approx(values.expected_return, abs=1e-8)
    assert np.abs(stationary @ chain - stationary).sum() < 1e-10
    assert stationary.sum() == pytest.approx(1)


def test_a_long_undiscounted_walk_is_solved_exactly():
    v = algebra.evaluate_policy(textbook("RandomWalk", states=9999), None, 1).v
    assert_allclose(v[:-1], np.arange(10_000) / 10_000, atol=1e-9, rtol=0)
