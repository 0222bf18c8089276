"""One seed gives one run, whatever the env draws from."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory
from rlframe.run.seeds import global_state
from runs import Crash, CrashAfter, assert_same_run, rows, tensors
from toy_envs import Walk

RUN = {"agent": "q_learning", "steps": 300, "log_every": 25, "checkpoint_every": 70}
RUN |= {"env": {"num_envs": 2}, "eval": {"every": 100, "episodes": 2}}


class Careless(gym.Env):
    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def __init__(self, source, after=0):
        self.source, self.after, self.dice = source, after, spaces.Box(0, 1, ())
        self.bias = np.random.rand()  # noqa: NPY002

    def draw(self):
        if self.source == "torch":
            import torch

            return torch.rand(()).item()
        draws = {"numpy": np.random.rand, "python": random.random, "space": self.dice.sample}
        return float(draws.get(self.source, self.action_space.sample)())

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        reward = self.bias + action * self.draw() if self.time > self.after else 0
        return self.time % 5, reward, self.time == self.after + 9, False, {}


def crashed(config, make=None, step=170):
    with pytest.raises(Crash):
        rlframe.train(config, ["out=crashed"], env=make, hooks=[CrashAfter(step)])
    return "crashed"


@pytest.mark.parametrize("source", ["numpy", "python", "torch", "space", "action_space"])
def test_one_seed_gives_one_run_and_the_callers_generators_stay(source, caplog):
    make = partial(Careless, source)
    make().draw()
    Careless.action_space.seed(7)
    before = repr((global_state(), Careless.action_space.np_random.bit_generator.state))
    run = rlframe.train(RUN, env=make)
    assert rlframe.evaluate(run, env=make) == run.evaluation
    assert repr((global_state(), Careless.action_space.np_random.bit_generator.state)) == before
    make().draw()
    assert_same_run(rlframe.resume(crashed(RUN, make), env=make), run)
    assert not caplog.messages
    assert tensors(rlframe.train(RUN, ["eval.episodes=0"], env=make)) == tensors(run)
    assert rows(rlframe.train(RUN, ["seed=1"], env=make)) != rows(run)


def test_workers_give_the_same_run_and_share_no_stream():
    make = partial(Careless, "numpy")
    assert_same_run(*(rlframe.train(RUN, [f"env.vector={vector}"], env=make) for vector in ("sync", "subprocess")))
    with open_envs(EnvFactory(EnvConfig(vector="subprocess"), make), rlframe.build("agent", "q_learning"), 4) as envs:
        envs.reset(np.random.SeedSequence(0))
        noise = np.diff([envs.step(np.ones(4, int)).reward for _ in range(2)], axis=0)
    assert len(np.unique(noise)) == 4


@pytest.mark.parametrize(
    "make", [partial(Careless, "numpy", 60), lambda: SyncVectorEnv([partial(Careless, "space")] * 2)]
)
def test_late_draws_and_those_of_a_vector_env_repeat_too(make):
    run = rlframe.train(RUN, env=make)
    np.random.rand()  # noqa: NPY002
    assert_same_run(rlframe.train(RUN, env=make), run)
    assert_same_run(rlframe.resume(crashed(RUN, make, 120), env=make), run)


def test_state_that_outlives_an_episode_is_named_in_a_resume(caplog):
    class Curriculum(Walk):
        level = 0

        def reset(self, *, seed=None, options=None):
            self.level += 1
            self.stats = {"episodes": [self.level]}
            return super().reset(seed=seed)

    rlframe.resume(crashed(RUN, Curriculum), env=Curriculum)
    assert "did not bring back Curriculum.level" in caplog.text
    assert "Curriculum.stats" in caplog.text


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        (EnvConfig(id="BipedalWalker-v3", max_episode_steps=60), 150),
        (EnvConfig(id="BipedalWalkerHardcore-v3", max_episode_steps=60), 120),
        (EnvConfig(id="ALE/Breakout-v5", kwargs={"obs_type": "ram"}, max_episode_steps=40), 100),
    ],
    ids=["bipedal", "at an episode's start", "atari"],
)
def test_simulators_that_outlive_their_episodes_are_restored_exactly(config, steps):
    def played(envs, seed, count):
        rng = np.random.default_rng(seed)
        return [envs.step(envs.actions.random(rng, 2)).next_obs.tobytes() for _ in range(count)]

    opened = partial(open_envs, EnvFactory(config), rlframe.build("agent", "ppo"), 2)
    with opened() as envs, opened() as restored:
        for one in envs, restored:
            one.reset(np.random.SeedSequence(0))
        played(envs, 0, steps)
        assert restored.load_state_dict(envs.state_dict()) == {}
        assert played(restored, 1, 130) == played(envs, 1, 130)


def test_atari_loads_its_rom_once_and_takes_every_seed(monkeypatch):
    agent, loads = rlframe.build("agent", "dqn"), []
    with open_envs(EnvFactory(EnvConfig(id="ALE/Pong-v5", max_episode_steps=2)), agent, 1) as envs:
        envs.reset(np.random.SeedSequence(0))
        monkeypatch.setattr(envs.members[0].unwrapped, "load_game", lambda: loads.append(1))
        for _ in range(6):
            envs.step(np.zeros(1, int))
        assert (len(envs.finished), loads) == (3, [])
    with open_envs(EnvFactory(EnvConfig(id="ALE/Pong-v5", vector="native")), agent, 2) as envs:
        for seed in range(3):
            envs.reset(np.random.SeedSequence(seed))
            assert len(envs.step(np.zeros(2, int))) == 2
