import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlframe
from rlframe import FiniteMDP, InputError, Model
from rlframe.planning import Roots, Search, Table, best_action, random_returns
from rlframe.spaces import Actions, Observations

GAMMA = 0.9


def table(mdp):
    return Table(mdp, Observations(gymnasium.spaces.Discrete(mdp.num_states), "index"))


class Stepped(Model):
    """A table that the search can reach only through ``step``, as it does a simulator."""

    def __init__(self, mdp):
        self.table, self.rows = table(mdp), 0
        self.draws, self.start = self.table.draws, self.table.start

    def step(self, state, action, rng):
        self.rows += len(state)
        return self.table.step(state, action, rng)


def search(model, starts, simulations, guess=lambda state, mask: (1.0, 0.0), mask=None, seed=0, **options):
    actions = getattr(model, "table", model).mdp.num_actions
    options = {"gamma": GAMMA, "depth": 20, "exploration": 1.0, "backup": "max"} | options
    searcher = Search(model=model, actions=actions, simulations=simulations, **options)
    return searcher(np.array(starts), mask, guess, np.random.default_rng(seed))


def ending(*outcomes):
    """Rows of (state, action, next state, reward, probability); the state after the last ends the episode."""
    end = max(row[0] for row in outcomes) + 1
    return FiniteMDP.from_dynamics([*outcomes, (end, 0, end, 0, 1)])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(1, 3), st.sampled_from([1, 4]))
def test_values_are_the_solvers_in_any_deterministic_mdp(seed, states, actions, parallel):
    rng = np.random.default_rng(seed)
    mdp = FiniteMDP(np.eye(states)[rng.integers(states, size=(states, actions))], rng.normal(size=(states, actions)))
    roots = search(table(mdp), range(states), 20_000, gamma=0.5, exploration=5, parallel=parallel)
    assert roots.q == pytest.approx(rlframe.solve(mdp, gamma=0.5).q, abs=1e-5)


def test_values_converge_to_the_solvers_on_the_slippery_lake():
    mdp = FiniteMDP.from_env(gymnasium.make("FrozenLake-v1"))
    exact = rlframe.solve(mdp, gamma=0.99).v[[0, 9, 14]]
    found = [search(table(mdp), [0, 9, 14], count, gamma=0.99, depth=50).value for count in (30, 600, 12_000)]
    errors = np.abs(found - exact).mean(axis=1)
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01


@pytest.mark.parametrize("wrap", [table, Stepped])
@pytest.mark.parametrize("backup", ["max", "mean"])
def test_chance_is_averaged_and_the_next_choice_depends_on_it(wrap, backup):
    # A coin decides which second action pays 1. A fixed plan earns 0.5, and a search that picks the coin's side 2.
    coin = [(0, 0, 1, 0, 0.5), (0, 0, 2, 0, 0.5), (1, 0, 3, 1, 1), (1, 1, 3, 0, 1), (2, 0, 3, 0, 1), (2, 1, 3, 1, 1)]
    gamble = [(0, 1, 3, 2, 0.25), (0, 1, 3, -1, 0.75)]
    roots = search(wrap(ending(*coin, *gamble)), [0], 4000, backup=backup, parallel=16)
    assert roots.q[0, 0] == pytest.approx(GAMMA, abs=0.03)
    assert roots.q[0, 1] == pytest.approx(-0.25, abs=4 * 1.3 / np.sqrt(roots.visits[0, 1]))
    assert roots.visits[0, 0] > 10 * roots.visits[0, 1]


def test_the_mean_backup_is_the_mean_of_the_simulations_returns():
    chain = ending(*((state, 0, state + 1, state + 1, 1) for state in range(5)))
    roots = search(table(chain), [0], 3, lambda state, mask: (1.0, 10.0), gamma=0.5, backup="mean")
    returns = [1 + 5, 1 + 1 + 2.5, 1 + 1 + 0.75 + 1.25]
    assert roots.q[0, 0] == pytest.approx(np.mean(returns))
    assert roots.value[0] == pytest.approx(np.mean([10, *returns]))


def test_uct_pulls_arms_as_ucb1_does():
    paid = np.array([0.0, 0.3, 1.0])
    pulls = np.ones(3)
    for _ in range(197):
        pulls[np.argmax(paid + 1.5 * np.sqrt(np.log(pulls.sum()) / pulls))] += 1
    bandit = ending(*((0, arm, 1, reward, 1) for arm, reward in enumerate(paid)))
    assert search(table(bandit), [0], 200, exploration=1.5).visits[0].tolist() == pulls.tolist()


def test_among_equal_actions_visits_follow_the_prior():
    bandit, prior = ending(*((0, arm, 1, 0, 1) for arm in range(3))), np.array([0.6, 0.3, 0.1])
    roots = search(table(bandit), [0], 997, lambda state, mask: (prior, 0.0), guided=True)
    assert roots.visits[0] + 1 == pytest.approx(1000 * prior, abs=1)


def test_scaling_the_rewards_changes_no_visit():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3))
    one, other = (search(table(FiniteMDP(transitions, unit * rewards)), [0], 300) for unit in (1, 1024))
    assert one.visits.tolist() == other.visits.tolist()


@pytest.mark.parametrize("wrap", [table, Stepped])
def test_forbidden_actions_are_never_tried(wrap):
    mdp = ending((0, 0, 1, 0, 1), (0, 1, 2, 5, 1), (0, 2, 2, 0.1, 1), (1, 2, 2, 1, 1))
    roots = search(wrap(mdp), [0], 50, mask=np.array([[True, False, True]]))
    assert roots.q[0].tolist() == [GAMMA, -np.inf, 0.1]
    assert roots.visits.sum() == 50


def test_leaves_of_all_roots_and_walkers_are_guessed_in_batches():
    tree = ending(*((state, a, min(4 * state + 1 + a, 341), 0, 1) for state in range(341) for a in range(4)))
    for model in table(tree), Stepped(tree):
        sizes = []
        search(model, [0, 0, 0], 20, lambda state, _, sizes=sizes: sizes.append(len(state)) or (1.0, 0.0), parallel=4)
        assert sizes == [3] + [12] * 5
    assert model.rows == 60  # Known steps of a deterministic model are not asked for again.


def test_a_search_that_could_not_fit_in_memory_is_refused():
    with pytest.raises(InputError, match=r"agent\.simulations: .* GiB"):
        search(Stepped(ending((0, 0, 1, 0, 1))), [0], 10**9)


def test_the_best_action_goes_by_one_measure_and_then_the_other():
    roots, rng = Roots(np.array([[5, 5, 1]]), np.array([[0.1, 0.2, 0.9]]), np.zeros(1)), np.random.default_rng(0)
    assert (best_action(roots, "visits", rng)[0], best_action(roots, "q", rng)[0]) == (1, 2)


@pytest.mark.parametrize("wrap", [table, Stepped])
def test_random_play_has_the_value_of_the_uniform_policy(wrap):
    mdp = ending((0, 0, 0, 1, 0.5), (0, 0, 1, 0, 0.5), (0, 2, 2, 3, 1), (1, 1, 0, -1, 1), (1, 2, 2, 0, 1))
    model, actions = wrap(mdp), Actions(gymnasium.spaces.Discrete(3))
    state, mask = model.start(np.zeros(20_000, np.int64), None)
    returns = random_returns(model, actions, state, mask, 30, GAMMA, np.random.default_rng(0))
    first = (1.75 - GAMMA / 8) / (1 - GAMMA / 4 - GAMMA**2 / 8)
    assert returns.mean() == pytest.approx(first, abs=4 * returns.std() / np.sqrt(len(returns)))
