"""Reported figures are the env's own, and each stands under its own name."""

from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory
from runs import SMALL_PPO, Crash, CrashAfter, assert_same_run, rows
from toy_envs import Counter

CLIP = {"name": "ClipReward", "min_reward": -1, "max_reward": 1}
RUN = {"agent": SMALL_PPO, "steps": 96, "log_every": 24, "eval": {"episodes": 2}}


class Game(Counter):
    """Scores 35 and then 135."""

    def __init__(self, metrics=None):
        super().__init__()
        self.info = {"episode_metrics": metrics} if metrics else {}

    def step(self, action):
        obs, _, terminated, _, _ = super().step(action)
        return obs.copy(), 135 if terminated else 35, terminated, False, self.info


def clipped():
    return wrappers.ClipReward(Game(), -1, 1)


FACTORIES = {
    "clip": clipped,
    "scale": lambda: wrappers.TransformReward(Game(), lambda reward: reward / 100),
    "normalize": lambda: wrappers.NormalizeReward(Game()),
    "repeat": lambda: wrappers.RepeatAction(clipped(), 2),
    "vector": lambda: wrappers.vector.ClipReward(SyncVectorEnv([Game] * 2), -1, 1),
    "both": lambda: wrappers.vector.NormalizeReward(SyncVectorEnv([clipped] * 2)),
    **{mode.name: partial(SyncVectorEnv, [clipped] * 2, autoreset_mode=mode) for mode in AutoresetMode},
}


@pytest.mark.parametrize("name", FACTORIES)
def test_returns_are_the_envs_own(name):
    run = rlframe.train(RUN, env=FACTORIES[name])
    assert {row["return"] for row in rows(run)} == {170}
    assert run.evaluation.returns == rlframe.evaluate(run, env=FACTORIES[name]).returns == [170, 170]


def test_the_agent_still_learns_from_the_wrappers_rewards():
    with open_envs(EnvFactory(EnvConfig(), clipped), rlframe.build("agent", "ppo"), 2) as envs:
        envs.reset(np.random.SeedSequence(0))
        assert envs.step(np.zeros(2, int)).reward.tolist() == [1, 1]


def test_a_run_with_clipped_rewards_resumes_exactly(caplog):
    config = {"env": {"id": "Taxi-v4", "wrappers": [CLIP], "max_episode_steps": 30}, "agent": "q_learning"}
    config |= {"steps": 200, "checkpoint_every": 70, "log_every": 20, "eval": {"episodes": 1}}
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], hooks=[CrashAfter(160)])
    assert_same_run(rlframe.resume("crashed"), rlframe.train(config))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wrappers.NormalizeObservation(Game()), "agent.normalize_obs=true"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Game])), "agent.normalize_obs=true"),
        (lambda: SyncVectorEnv([lambda: wrappers.NormalizeObservation(Game())]), "agent.normalize_obs=true"),
        (lambda: AsyncVectorEnv([clipped]), "have reward wrappers"),
        (lambda: AsyncVectorEnv([Counter], autoreset_mode="SameStep"), "overwrite the final one"),
    ],
)
def test_what_would_give_another_score_is_refused(make, message):
    with pytest.raises(rlframe.InputError, match=message):
        rlframe.train(RUN, env=make)
    assert not Path("runs").exists()


def test_a_same_step_vector_env_gives_the_true_final_observation():
    make = partial(SyncVectorEnv, [Counter] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    with open_envs(EnvFactory(EnvConfig(), make), rlframe.build("agent", "ppo"), 2) as envs:
        envs.reset(np.random.SeedSequence(0))
        assert [envs.step(np.zeros(2, int)).next_obs[0, 0] for _ in range(4)] == [1, 2, 1, 2]


def test_an_envs_metrics_stay_apart_from_ours():
    make = partial(Game, {"return": -1, "entropy": -2, "step": -3, "lives": 3, "=1+1": 4})
    run = rlframe.train(RUN, env=make)
    assert "entropy" not in rows(run)[0]  # The first update comes later.
    for row in rows(run):
        assert (row["return"], row["lives"], row["=1+1"]) == (170, 3, 4)
        assert (row["env_return"], row["env_entropy"], row["env_step"]) == (-1, -2, -3)
    assert 0 < rows(run)[-1]["entropy"] < np.log(2) + 1e-6
    assert ",'=1+1" in (run.path / "metrics.csv").read_text()


def test_a_metric_that_was_renamed_after_the_last_checkpoint_resumes_alike():
    config, make = RUN | {"log_every": 8, "checkpoint_every": 24}, partial(Game, {"entropy": -2})
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], env=make, hooks=[CrashAfter(40)])
    assert_same_run(rlframe.resume("crashed", env=make), rlframe.train(config, env=make))


@pytest.mark.parametrize("vector", ["sync", "native"])
def test_atari_reports_the_games_score(vector):
    config = EnvConfig(id="ALE/SpaceInvaders-v5", vector=vector, wrappers=[CLIP] if vector == "sync" else [])
    with open_envs(EnvFactory(config), rlframe.build("agent", "dqn"), 1) as envs:
        envs.reset(np.random.SeedSequence(0))
        rewards = []
        while not envs.finished:
            rewards += envs.step(np.ones(1, int)).reward.tolist()
    assert set(rewards) == {0, 1}
    assert envs.finished[0].returns[0] >= 5 * sum(rewards)  # No invader is worth less.


def test_a_wrapper_reads_and_writes_the_attributes_of_the_env_that_it_wrapped():
    class Shaped(gymnasium.RewardWrapper):
        def reward(self, reward):
            self.env.total += 1
            return reward - self.env.total

    game = Game()
    game.total = 4
    env = EnvFactory(EnvConfig(), lambda: Shaped(game))()
    env.reset()
    assert (env.step(0)[1], game.total) == (30, 5)
