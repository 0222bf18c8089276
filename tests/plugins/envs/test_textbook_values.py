import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

from models import textbook, toy_text
from rlframe import solve
from rlframe.mdp import (
    backward_induction,
    evaluate_policy,
    finite_horizon_values,
    greedy_policy,
    state_occupancy,
    stationary_distribution,
    uniform_policy,
)


def optimum(mdp, gamma):
    solution = solve(mdp, {"tol": 1e-10 if gamma > 0.9 else 1e-9}, gamma)
    assert solution.converged
    return solution


def path_length(mdp, gamma):
    return state_occupancy(mdp, optimum(mdp, gamma).policy, 1).sum()


def test_the_5x5_gridworld():
    mdp = textbook("Gridworld")
    random = [
        [3.308996, 8.789292, 4.427619, 5.322368, 1.492179],
        [1.521588, 2.992318, 2.250140, 1.907572, 0.547403],
        [0.050822, 0.738171, 0.673113, 0.358186, -0.403141],
        [-0.973592, -0.435495, -0.354882, -0.585605, -1.183075],
        [-1.857701, -1.345231, -1.229267, -1.422918, -1.975179],
    ]
    optimal = [
        [21.977485, 24.419428, 21.977485, 19.419428, 17.477485],
        [19.779737, 21.977485, 19.779737, 17.801763, 16.021587],
        [17.801763, 19.779737, 17.801763, 16.021587, 14.419428],
        [16.021587, 17.801763, 16.021587, 14.419428, 12.977485],
        [14.419428, 16.021587, 14.419428, 12.977485, 11.679737],
    ]
    assert_allclose(evaluate_policy(mdp, uniform_policy(mdp), 0.9).v, np.ravel(random), rtol=0, atol=5e-7)
    assert_allclose(optimum(mdp, 0.9).v, np.ravel(optimal), rtol=0, atol=5e-7)


@pytest.mark.parametrize("method", ["linear", "iterative"])
def test_the_4x4_gridworld(method):
    mdp = textbook("SmallGridworld")
    random = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
    assert_allclose(evaluate_policy(mdp, uniform_policy(mdp), 1, method=method).v, random, rtol=0, atol=1e-9)
    assert_allclose(optimum(mdp, 1).v, [0, -1, -2, -3, -1, -2, -3, -2, -2, -3, -2, -1, -3, -2, -1, 0])


@pytest.mark.parametrize(
    ("sweeps", "top_row"),
    [(2, [0, -1.75, -2, -2]), (3, [0, -2.4375, -2.9375, -3]), (10, [0, -6.137970, -8.352356, -8.967316])],
)
def test_sweeps_on_the_4x4_gridworld(sweeps, top_row):
    mdp = textbook("SmallGridworld")
    assert_allclose(finite_horizon_values(mdp, uniform_policy(mdp), sweeps)[:4], top_row, rtol=0, atol=5e-7)


def test_jacks_car_rental():
    mdp = textbook("CarRental")
    solution, cells = optimum(mdp, 0.9), [0, 10 * 21 + 10, 20 * 21 + 20, 20 * 21, 20]
    assert_allclose(solution.v[cells], [421.414063, 574.948324, 636.989607, 554.947706, 567.768509], rtol=0, atol=5e-7)
    assert np.diff(np.sort(solution.q)[:, -2:]).min() == pytest.approx(0.00068, abs=5e-6)
    policy, changes = np.full(441, 5), []
    never_move = evaluate_policy(mdp, policy, 0.9).v
    assert_allclose(never_move[cells[:3]], [407.178963, 550.749376, 611.403436], rtol=0, atol=5e-7)
    for _ in range(5):
        before, policy = policy, greedy_policy(evaluate_policy(mdp, policy, 0.9).q)
        changes.append((policy != before).sum())
    assert changes == [318, 272, 79, 8, 0]


def test_the_gambler():
    solution = optimum(textbook("Gambler"), 1)
    assert_allclose(solution.v[[1, 25, 50, 75, 99]], [0.002065625, 0.16, 0.4, 0.64, 0.964332967], rtol=0, atol=5e-10)
    for capital, stakes in {25: [25], 50: [50], 75: [25], 51: [1, 49], 64: [11, 14, 36]}.items():
        assert np.flatnonzero(solution.q[capital] > solution.v[capital] - 1e-12).tolist() == stakes
        assert solution.policy[capital] in stakes


def test_the_random_walk():
    mdp = textbook("RandomWalk")
    assert_allclose(evaluate_policy(mdp, None, 1).v[1:-1], np.arange(1, 6) / 6)
    lengths = [state_occupancy(type(mdp)(mdp.transitions, mdp.rewards, start=s), None, 1).sum() for s in range(1, 6)]
    assert_allclose(lengths, [5, 8, 9, 8, 5])
    assert mdp.start[3] == 1


@pytest.mark.parametrize(("moves", "steps"), [(4, 15), (8, 7), (9, 7)])
def test_the_windy_gridworld(moves, steps):
    mdp = textbook("WindyGridworld", moves=moves)
    assert mdp.start @ optimum(mdp, 1).v == pytest.approx(-steps)


def test_the_dyna_maze():
    mdp = textbook("DynaMaze")
    assert mdp.start @ optimum(mdp, 0.95).v == pytest.approx(0.513342, abs=5e-7)
    assert path_length(mdp, 0.95) == pytest.approx(14)


@pytest.mark.parametrize(("name", "at", "before", "after"), [("Blocking", 1000, 10, 16), ("Shortcut", 3000, 16, 10)])
def test_the_changing_mazes(name, at, before, after):
    env = gymnasium.make(f"rlframe_plugins.envs:rlframe/{name}Maze-v0").unwrapped
    env.reset(seed=0)
    for _ in range(at - 1):
        env.step(2)
    assert path_length(env.model, 0.95) == pytest.approx(before)
    env.step(2)
    assert path_length(env.model, 0.95) == pytest.approx(after)
    assert path_length(textbook(f"{name}Maze", change_at=0), 0.95) == pytest.approx(after)


def test_the_forest():
    mdp = textbook("Forest")
    assert_allclose(optimum(mdp, 0.9).v, [26.244, 29.484, 33.484])
    assert_allclose(optimum(mdp, 0.96).v, [74.6496, 78.1056, 82.1056])
    assert optimum(mdp, 0.9).policy.tolist() == [0, 0, 0]
    assert_allclose(backward_induction(mdp, 3, 0.9).v[0], [2.6973, 5.9373, 9.9373])
    assert stationary_distribution(mdp, [0, 0, 0]) @ mdp.rewards[:, 0] == pytest.approx(3.24)


def test_the_tiger():
    mdp, beliefs = textbook("Tiger").belief_mdp()
    solution = optimum(mdp, 0.95)
    heard = [np.abs(beliefs[:, 0] - 1 / (1 + (0.15 / 0.85) ** count)).argmin() for count in (0, 1, 2, 100)]
    assert_allclose(solution.v[heard], [19.371368, 21.443546, 25.080652, 28.402800], rtol=0, atol=5e-7)
    assert solution.policy[heard].tolist() == [0, 0, 2, 2]
    by_horizon = backward_induction(mdp, 10, 0.95).v[::-1, 0]
    assert_allclose(
        by_horizon[[1, 2, 3, 4, 5, 10]], [-1, -1.95, 2.3098, 1.795544, 2.763096, 6.693368], rtol=0, atol=5e-7
    )


@pytest.mark.parametrize(
    ("name", "kwargs", "values", "limit", "within_limit"),
    [
        ("FrozenLake-v1", {}, (0.068890905, 0.542025932, 14 / 17), 100, (0.744190288, 0.740164898)),
        ("FrozenLake8x8-v1", {}, (0.006411114, 0.414640362, 1), 200, (0.913220150, 0.862955380)),
        ("FrozenLake-v1", {"map_name": "8x8"}, (0.006411114, 0.414640362, 1), 100, (0.640719270, 0.631738001)),
        ("FrozenLake-v1", {"is_slippery": False}, (0.59049, 0.950990050, 1), 100, (1, 1)),
        ("FrozenLake8x8-v1", {"is_slippery": False}, (0.254186583, 0.877521023, 1), 200, (1, 1)),
        ("CliffWalking-v1", {}, (-7.458134172, -12.247897700, -13), 100, (-13, -13)),
        ("Taxi-v4", {}, (-1.263323099, 6.327464315, 7.93), 200, (7.93, 7.93)),
    ],
)
def test_gymnasiums_toy_text(name, kwargs, values, limit, within_limit):
    mdp = toy_text(name, **kwargs)
    assert_allclose([mdp.start @ optimum(mdp, gamma).v for gamma in (0.9, 0.99, 1)], values, rtol=0, atol=1e-9)
    best, stationary = backward_induction(mdp, limit).v[0], finite_horizon_values(mdp, optimum(mdp, 0.99).policy, limit)
    assert_allclose([mdp.start @ best, mdp.start @ stationary], within_limit, rtol=0, atol=1e-9)
