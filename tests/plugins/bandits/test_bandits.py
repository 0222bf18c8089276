import numpy as np
import pytest
from numpy.testing import assert_allclose

import rlframe
from classical import copies, learner, teach, trained


def pulled(agent, *pulls):
    return teach(agent, *((0, arm, reward, 0, "terminated") for arm, reward in pulls))


def shares(agent, count=20_000):
    return np.bincount(agent.act(np.zeros(count, int), explore=True), minlength=agent.q.shape[1]) / count


def test_values_are_sample_averages_or_follow_a_constant_step():
    pulls = (0, 1), (0, 2), (0, 6)
    assert_allclose(pulled(learner("epsilon_greedy", 1), *pulls).q, [[3, 0]])
    assert_allclose(pulled(learner("epsilon_greedy", 1, lr=0.5, initial_value=5), *pulls).q, [[4.25, 5]])


def test_epsilon_is_spread_over_all_arms_and_ties_share_the_rest():
    agent = pulled(learner("epsilon_greedy", 1, 4, epsilon=0.2), (1, 1), (3, 1))
    assert_allclose(shares(agent), [0.05, 0.45, 0.05, 0.45], atol=0.012)


def test_ucb_tries_every_arm_before_it_repeats_one():
    assert shares(pulled(learner("ucb", 1, 3), (0, 100), (2, 100))).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("factor", "arm"), [(0.99, 0), (1.01, 1)])
def test_ucb_changes_its_arm_where_the_two_bounds_meet(factor, arm):
    meet = 1 / (np.sqrt(np.log(6) / 1) - np.sqrt(np.log(6) / 4))
    assert shares(pulled(learner("ucb", 1, c=factor * meet), *[(0, 1)] * 4, (1, 0)))[arm] == 1


def test_preferences_move_by_the_reward_above_its_baseline():
    assert_allclose(pulled(learner("gradient_bandit", 1, lr=0.5), (0, 4), (1, 6)).q, [[-0.5, 0.5]])
    agent = pulled(learner("gradient_bandit", 1, lr=0.5, baseline=False), (0, 4))
    assert_allclose(agent.q, [[1, -1]])
    assert shares(agent)[0] == pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)


def test_huge_preferences_do_not_overflow():
    assert shares(pulled(learner("gradient_bandit", 1, baseline=False), (1, 1e6))).tolist() == [0, 1]


def test_thompson_pulls_an_arm_with_the_probability_that_it_is_best():
    # Beta(3,1) beats Beta(1,1) with probability 3/4; N(1, 1/2) beats N(0,1) with Φ(1/√1.5).
    bernoulli = pulled(learner("thompson", 1, rewards="bernoulli"), (0, 1), (0, 1))
    assert shares(bernoulli)[0] == pytest.approx(0.75, abs=0.01)
    assert shares(pulled(learner("thompson", 1), (0, 2)))[0] == pytest.approx(0.7929, abs=0.01)


def test_bernoulli_thompson_refuses_other_rewards():
    with pytest.raises(rlframe.RunError, match=r"paid 1\.5"):
        pulled(learner("thompson", 1, rewards="bernoulli"), (0, 1.5))
    with pytest.raises(rlframe.InputError, match="prior_mean"):
        learner("thompson", 1, rewards="bernoulli", prior_mean=2)


@pytest.mark.parametrize(
    ("agent", "centre", "reward", "optimal"),
    [
        ({"name": "epsilon_greedy"}, 0, 1.381, 0.800),
        ({"name": "epsilon_greedy", "epsilon": 0, "lr": 0.1, "initial_value": 5}, 0, 1.517, 0.852),
        ({"name": "ucb", "c": 2}, 0, 1.507, 0.860),
        ({"name": "gradient_bandit", "baseline": False}, 4, 5.221, 0.487),
    ],
)
def test_the_last_hundred_pulls_on_the_ten_armed_testbed_match_the_known_figures(agent, centre, reward, optimal):
    env = copies("Testbed", 1000, problems=1000, centre=centre)
    last = trained(env, agent | {"independent": True}, 1_000_000, log_every=100_000)[0].metrics[-1]
    # Three standard errors of the difference between 1,000 problems here and 2,000 there.
    assert last["return"] == pytest.approx(reward, abs=0.075)
    assert last["optimal"] == pytest.approx(optimal, abs=0.055)
