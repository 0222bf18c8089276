"""Each update rule, against numbers worked by hand or the textbook's procedure written out plainly."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rlframe
from classical import copies, learner, random_episodes, soft_value, teach, trained, transition

GAMMA, LR, EPSILON = 0.9, 0.25, 0.2
FIXED = {"gamma": GAMMA, "lr": LR, "epsilon": EPSILON}
SEEDS = st.integers(0, 10**6)


def taught(name, seed, **options):
    return teach(learner(name, **FIXED | options), *(step for episode in random_episodes(seed) for step in episode))


def after_the_end(q, episode, epsilon=EPSILON):
    *_, state, end = episode[-1]
    return soft_value(q[state], epsilon) * (end == "truncated")


@pytest.mark.parametrize(("name", "allowed", "later"), [
    ("q_learning", [1, 1, 1], 10), ("q_learning", [1, 1, 0], 4), ("q_learning", [0, 0, 0], 0),
    ("expected_sarsa", [1, 1, 1], 0.8 * 10 + 0.2 * 5), ("expected_sarsa", [1, 1, 0], 0.8 * 4 + 0.2 * 2.5),
])  # fmt: skip
def test_one_step_targets_look_only_at_allowed_actions(name, allowed, later):
    agent = learner(name, 2, 3, **FIXED)
    agent.q[1] = 1, 4, 10
    agent.observe(transition(0, 0, 1, 1, "truncated", mask=[1, 1, 1], next_mask=allowed))
    assert agent.q[0, 0] == pytest.approx(LR * (1 + GAMMA * later))


@pytest.mark.parametrize("n", [1, 3])
@given(seed=SEEDS)
def test_n_step_sarsa_is_the_textbooks(n, seed):
    q = np.zeros((4, 2))
    for episode in random_episodes(seed):
        last = None
        for t, (state, action, *_) in enumerate(episode):
            if t + n >= len(episode) and last is None:
                last = after_the_end(q, episode)
            rewards = [step[2] for step in episode[t : t + n]]
            later = q[episode[t + n][:2]] if last is None else last
            target = sum(GAMMA**k * reward for k, reward in enumerate([*rewards, later]))
            q[state, action] += LR * (target - q[state, action])
    assert_allclose(taught("sarsa", seed, n_steps=n).q, q, atol=1e-12)


@pytest.mark.parametrize("name", ["sarsa", "linear_sarsa"])
@pytest.mark.parametrize("trace", ["replacing", "accumulating"])
@given(seed=SEEDS)
def test_sarsa_with_traces_is_the_textbooks(name, trace, seed):
    q = np.zeros((4, 2))
    for episode in random_episodes(seed):
        z = np.zeros((4, 2))
        for t, (state, action, reward, _, end) in enumerate(episode):
            error = reward + GAMMA * (after_the_end(q, episode) if end else q[episode[t + 1][:2]]) - q[state, action]
            z[state, action] = 1 + z[state, action] * (trace == "accumulating")
            q, z = q + LR * error * z, GAMMA * 0.8 * z
    agent = taught(name, seed, lam=0.8, trace=trace)
    assert_allclose(agent.q if name == "sarsa" else agent.weights, q, atol=1e-12)


def test_sarsa_takes_traces_or_n_steps_but_not_both():
    with pytest.raises(rlframe.InputError, match="lam: cannot be combined"):
        learner("sarsa", n_steps=2, lam=0.5)


@pytest.mark.parametrize(("first_visit", "value"), [(True, 2), (False, 1.5)])
def test_monte_carlo_counts_first_visits_or_all(first_visit, value):
    agent = learner("mc_control", gamma=1, lr=None, first_visit=first_visit)
    assert teach(agent, (0, 0, 1, 0), (0, 0, 1, 0, "terminated")).q[0, 0] == value


def test_monte_carlo_learns_from_an_episode_that_never_ends():
    agent = learner("mc_control", gamma=0.5, lr=1, epsilon=0, initial_value=8, rollout_steps=2)
    assert teach(agent, (0, 0, 1, 1), (1, 0, 1, 2)).q[:2, 0].tolist() == [3.5, 5]


@given(seed=SEEDS)
def test_off_policy_monte_carlo_is_the_textbooks(seed):
    q, total = np.zeros((4, 2)), np.zeros((4, 2))
    for episode in random_episodes(seed):
        best = q == q.max(axis=1, keepdims=True)
        behaviour = EPSILON / 2 + (1 - EPSILON) * best / best.sum(axis=1, keepdims=True)
        target, weight = after_the_end(q, episode, 0), 1
        for state, action, reward, *_ in reversed(episode):
            target = reward + GAMMA * target
            total[state, action] += weight
            q[state, action] += weight / total[state, action] * (target - q[state, action])
            if action != q[state].argmax():
                break
            weight /= behaviour[state, action]
    assert_allclose(taught("mc_control", seed, lr=None, off_policy=True, first_visit=False).q, q, atol=1e-12)


def test_double_q_values_one_tables_choice_by_the_other():
    agent = learner("double_q", gamma=1, lr=1)
    agent.tables[:, 1] = [[5, 2], [1, 7]]
    teach(agent, *[(0, 0, 0, 1)] * 20)
    assert (agent.tables[:, 0, 0].tolist(), agent.q[0, 0]) == ([1, 2], 1.5)


@pytest.mark.parametrize(("name", "least", "most"), [("q_learning", 0.40, 0.52), ("double_q", 0.06, 0.13)])
def test_only_q_learning_still_goes_left_half_the_time_after_a_hundred_episodes(name, least, most):
    env, agent = gym.make_vec("rlframe/MaximizationBias-v0", 2000), learner(
        name, 3, 10, num_envs=2000, independent=True, gamma=1, lr=0.1, epsilon=0.1
    )  # fmt: skip
    (obs, info), lefts = env.reset(seed=0), np.zeros((2000, 200), bool)
    rows, episode = np.arange(2000), np.zeros(2000, int)
    while episode.min() < 100:
        mask = info["action_mask"] > 0
        action = agent.act(obs, explore=True, mask=mask)
        lefts[rows, episode] |= (obs == 0) & (action == 0)
        following, reward, ended, cut, info = env.step(action)
        agent.observe(
            rlframe.Transition(obs, action, reward, following, ended, cut, rows, mask, info["action_mask"] > 0)
        )
        obs, episode = following, episode + ended
    assert least < lefts[:, 99].mean() < most


def test_planning_solves_the_model_that_was_seen():
    agent = learner("dyna_q", gamma=0.5, lr=1, planning_steps=200)
    teach(agent, (0, 1, 0, 1), (1, 0, 0, 2), (2, 1, 8, 0, "terminated"))
    assert agent.q.tolist() == [[0, 2], [4, 0], [0, 8], [0, 0]]


@pytest.mark.parametrize(("model_lr", "value"), [(0, 1), (1, 4)])
def test_the_model_keeps_the_frequencies_of_outcomes_or_the_last_one(model_lr, value):
    agent = learner("dyna_q", gamma=0, lr=0.001, planning_steps=20_000, model_lr=model_lr)
    teach(agent, (0, 0, 1, 1), (0, 0, -1, 1), (0, 0, 0, 2), (0, 0, 4, 3, "terminated"))
    assert agent.q[0, 0] == pytest.approx(value, abs=0.15)


def test_the_bonus_grows_with_the_root_of_the_time_since_an_action_was_tried():
    agent = learner("dyna_q", 1, 3, gamma=0, lr=1, planning_steps=100, bonus=0.5)
    teach(agent, *[(0, 0, 1, 0)] * 5, *[(0, 1, 0, 0)] * 4)
    assert agent.q.tolist() == [[1 + 0.5 * 2, 0, 0.5 * 3]]


@pytest.mark.parametrize("name", ["q_learning", "sarsa", "expected_sarsa", "double_q", "dyna_q"])
def test_the_default_greedy_policy_crosses_the_cliff(name):
    run, _ = trained(copies("Model", 16, env="CliffWalking-v1"), name, 60_000, eval={"every": 0, "max_steps": 50})
    assert run.evaluation.mean_return >= (-13 if name in ("q_learning", "dyna_q") else -17)


def test_blackjack_is_learned_from_tuples():
    policy = rlframe.load_policy(trained("Blackjack-v1", {"name": "mc_control", "lr": None}, 8000)[0])
    assert [policy((total, 10, 0)) for total in (11, 20)] == [1, 0]
