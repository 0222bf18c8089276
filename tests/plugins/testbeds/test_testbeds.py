import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import rlframe
import rlframe_plugins.testbeds  # noqa: F401
from classical import copies, trained
from runs import Crash, CrashAfter, assert_same_run

MEANS = {"means": [0, 1, 3], "noise": 0}
RANDOM = {"name": "epsilon_greedy", "epsilon": 1}


@pytest.mark.parametrize("name", ["Testbed", "BernoulliTestbed", "DriftingTestbed", "Baird"])
def test_gymnasium_accepts_the_env(name):
    kwargs = {"drift": 0} if name == "DriftingTestbed" else {}  # No reset undoes the drift.
    check_env(gym.make(f"rlframe/{name}-v0", **kwargs).unwrapped, skip_render_check=True)


def assert_regret_fits(run):
    (row,) = run.metrics
    assert row["regret"] == pytest.approx(3 - row["return"])
    assert row["optimal"] == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize(("vector", "count"), [("sync", 1), ("sync", 3), ("subprocess", 3), ("native", 3)])
def test_regret_and_the_share_of_optimal_pulls_reach_the_metrics(vector, count):
    assert_regret_fits(trained(copies("Testbed", count, **MEANS) | {"vector": vector}, RANDOM, 600)[0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_they_do_so_in_every_autoreset_mode(mode):
    def make():
        return SyncVectorEnv([lambda: gym.make("rlframe/Testbed-v0", **MEANS)] * 3, autoreset_mode=mode)

    assert_regret_fits(rlframe.train({"agent": RANDOM, "steps": 600}, env=make, progress=False))


def test_rewards_scatter_around_the_means():
    for name, spread in ("Testbed", 1), ("BernoulliTestbed", 0.4):
        env = gym.make_vec(f"rlframe/{name}-v0", 20_000, means=[0.2, 0.9])
        env.reset(seed=0)
        rewards = env.step(np.zeros(20_000, int))[1]
        assert (rewards.mean(), rewards.std()) == pytest.approx((0.2, spread), abs=0.02)


def test_the_best_of_ten_standard_arms_has_the_known_mean():
    assert gym.make_vec("rlframe/Testbed-v0", 40_000, problems=40_000).arms.best.mean() == pytest.approx(
        1.5388, abs=0.01
    )


def test_drifting_means_are_random_walks_that_a_constant_step_follows_best():
    def regret(lr):
        agent = {"name": "epsilon_greedy", "lr": lr, "independent": True}
        env = copies("DriftingTestbed", 200, problems=200, drift=0.1)
        return trained(env, agent, 200_000, log_every=100_000)[0].metrics[-1]["regret"]

    assert regret(0.3) < 0.6 * regret(None)


def test_evaluation_pairs_each_learner_with_its_own_problem():
    env, agent = copies("Testbed", 5, problems=5, noise=0), RANDOM | {"independent": True}
    run, _ = trained(env, agent, 2000, eval={"episodes": 10})
    best = gym.make_vec("rlframe/Testbed-v0", 10, problems=5).arms.best
    assert run.evaluation.returns == pytest.approx(best.tolist())


@pytest.mark.parametrize("vector", ["sync", "native"])
def test_a_drifting_testbed_resumes_exactly(vector):
    config = {"env": copies("DriftingTestbed", 2) | {"vector": vector}, "agent": "thompson", "steps": 200}
    config |= {"log_every": 30, "checkpoint_every": 70, "eval": {"episodes": 0}}
    with pytest.raises(Crash):
        rlframe.train(config, {"out": "broken"}, hooks=[CrashAfter(120)], progress=False)
    assert_same_run(rlframe.resume("broken", progress=False), rlframe.train(config, progress=False))


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"problems": 2}, "only with env.vector=native"),
        ({"rewards": "bernoulli", "means": [2]}, r"should lie in \[0,1\]"),
        ({"arm": 3}, "did you mean 'arms'"),
        ({"problems": 10**6, "arms": 10**6}, "at most 100,000,000"),
    ],
)
def test_bad_settings_are_refused(kwargs, message):
    with pytest.raises(rlframe.InputError, match=message):
        rlframe.train({"env": {"id": "rlframe/Testbed-v0", "kwargs": kwargs}, "agent": "ucb"})


def test_going_left_costs_a_tenth_on_average_with_noise_of_variance_one():
    mdp = gym.make("rlframe/MaximizationBias-v0").unwrapped.model
    assert rlframe.solve(mdp, gamma=1).q[0, :2] == pytest.approx([-0.1, 0])
    assert mdp.outcomes[1][2:258].var() == pytest.approx(1)


def test_a_misspelt_setting_is_refused_in_one_line():
    with pytest.raises(rlframe.InputError) as raised:
        rlframe.train({"env": {"id": "rlframe/Testbed-v0", "kwargs": {"arm": 3}}, "agent": "ucb"})
    assert str(raised.value) == "env.arm: unknown key 'arm'; did you mean 'arms'?"
