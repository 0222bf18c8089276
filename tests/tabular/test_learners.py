"""What holds for every agent on the toolkit."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rlframe
from classical import copies, learner, random_episodes, teach, trained, transition
from rlframe.mdp import evaluate_policy, uniform_policy
from runs import Crash, CrashAfter, assert_same_run

WITH_MEMORY = [
    {"name": "sarsa", "n_steps": 3, "epsilon": 0.3},
    {"name": "sarsa", "lam": 0.8, "epsilon": 0.3},
    {"name": "linear_sarsa", "features": "fourier", "epsilon": 0.3},
    {"name": "mc_control", "epsilon": 0.3},
    {"name": "mc_control", "off_policy": True, "epsilon": 0.3},
    {"name": "prediction", "estimator": "gae", "first_visit": True},
]
WITHOUT = [{"name": "expected_sarsa", "epsilon": 0.3}, {"name": "ucb"}, {"name": "gradient_bandit"}]


def learned(agent):
    return agent.q if hasattr(agent, "q") else agent.weights


@pytest.mark.parametrize("config", WITH_MEMORY + WITHOUT, ids=str)
def test_independent_learners_learn_as_they_would_alone_whichever_envs_step(config):
    streams = [[step for episode in random_episodes(seed) for step in episode] for seed in range(3)]
    alone = [learned(teach(learner(**config, lr=0.2), *stream)) for stream in streams]
    together, rng = learner(**config, lr=0.2, num_envs=3, independent=True), np.random.default_rng(0)
    while any(streams):
        if envs := [env for env in range(3) if streams[env] and rng.random() < 0.7]:
            together.observe(transition(*zip(*(streams[env].pop(0) for env in envs), strict=True), env=envs))
    assert_allclose(learned(together), np.concatenate(alone), atol=1e-12)


@pytest.mark.parametrize("config", WITH_MEMORY, ids=str)
def test_a_lost_episode_counts_as_truncated(config):
    lost, cut = (learner(**config, lr=0.2, initial_value=3, num_envs=2) for _ in range(2))
    teach(lost, (0, 0, 1, 1), (1, 1, 2, 2)).truncate(np.arange(2))
    teach(cut, (0, 0, 1, 1), (1, 1, 2, 2, "truncated"))
    for agent in lost, cut:
        teach(agent, (3, 0, 5, 0, "terminated"))
    assert_allclose(learned(lost), learned(cut))


@pytest.mark.parametrize(
    "agent",
    [
        {"name": "sarsa", "lam": 0.9},
        {"name": "sarsa", "n_steps": 4, "independent": True},
        {"name": "dyna_q", "bonus": 0.01, "independent": True},
        {"name": "mc_control", "off_policy": True, "rollout_steps": 45},
        {"name": "prediction", "policy": [[0.7, 0.1, 0.1, 0.1, 0, 0]], "behaviour": "uniform", "rollout_steps": 9},
    ],
    ids=str,
)
def test_a_resumed_run_with_masks_is_the_unbroken_one(agent):
    config = {"env": {"id": "Taxi-v4", "num_envs": 2}, "agent": agent, "steps": 120, "eval": {"episodes": 0}}
    config |= {"log_every": 20, "checkpoint_every": 50}
    with pytest.raises(Crash):
        rlframe.train(config, {"out": "broken"}, hooks=[CrashAfter(80)], progress=False)
    assert_same_run(rlframe.resume("broken", progress=False), rlframe.train(config, progress=False))


@pytest.mark.parametrize("name", ["q_learning", "linear_sarsa", "gradient_bandit", "thompson"])
def test_a_saved_policy_remembers_the_masks(name):
    agent = learner(name, 2, 3, masked=True)
    agent.observe(transition(0, 2, -5, 0, "terminated", mask=[0, 0, 1], next_mask=[1, 1, 1]))
    saved = learner(name, 2, 3, masked=True)
    saved.load_state_dict(deepcopy(agent.policy_state()))
    assert {int(saved.act(np.array([0]), explore=explore)[0]) for explore in [False] + [True] * 20} == {2}


@pytest.mark.parametrize("options", [{}, {"n_steps": 4}, {"lam": 0.9}, {"lam": 0.9, "trace": "accumulating"}], ids=str)
def test_hundreds_of_envs_teach_one_sarsa_the_exact_values(options):
    agent = {"name": "sarsa", "gamma": 0.9, "epsilon": 1, "lr": {"start": 0.3, "end": 0.001, "shape": "exponential"}}
    q = trained(copies("SmallGridworld", 500), agent | options, 400_000)[1].q
    mdp = gym.make("rlframe/SmallGridworld-v0").unwrapped.model
    assert_allclose(q, evaluate_policy(mdp, uniform_policy(mdp), 0.9).q, atol=0.5)


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(rlframe.InputError, match="at most 200,000,000 entries"):
        learner("q_learning", 10**6, 4, num_envs=1000, independent=True)
