"""Evaluation spares its envs all the work that changes no score."""

import itertools
import threading
from collections import Counter
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run.codecs import Codecs
from rlframe.run.envs.digest import state_digest
from rlframe.vectors import LocalEnvs, WorkerEnvs

RUN = {"agent": "q_learning", "steps": 30, "eval": {"every": 10, "episodes": 3}}


class Lottery(gym.Env):
    """Episodes of 1 to 19 steps. The action changes nothing, so every policy has the same score."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    calls = Counter()  # noqa: RUF012

    def __init__(self):
        self.calls.update(["made"])

    def bonus(self):
        return 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, 20)
        return 0, {"action_mask": np.ones(2, bool)}

    def step(self, action):
        self.calls.update(["step"])
        self.left -= 1
        return 1, 1 + self.bonus(), self.left == 0, False, {}

    def close(self):
        self.calls.update(["closed"])


class Heard(list):
    @rlframe.hookimpl
    def rlframe_evaluation(self, evaluation):
        self.append((evaluation, Lottery.calls.copy()))


def heard(config, make=None):
    run = rlframe.train(config, env=make, hooks=[evaluations := Heard()], progress=False)
    return run, *zip(*evaluations, strict=True)


@pytest.mark.parametrize("episodes", [3, 13])
def test_no_env_is_made_again_or_stepped_after_its_episode(episodes):
    Lottery.calls.clear()
    config = RUN | {
        "eval": {"every": 10, "episodes": episodes},
        "env": {"wrappers": [{"name": "ClipReward", "max_reward": 0.5}]},
    }
    _, evaluations, calls = heard(config, Lottery)
    assert evaluations[2].returns == evaluations[2].lengths == evaluations[0].lengths
    assert calls[2] - calls[1] == {"step": 10 + sum(evaluations[2].lengths)}
    assert Lottery.calls["made"] == Lottery.calls["closed"]


def remembering(memory):
    """A Lottery that pays what it remembers of earlier episodes."""

    class Remembering(Lottery):
        def __init__(self):
            self.memory = memory()

        def bonus(self):
            return self.memory() if callable(self.memory) else next(self.memory)

    return Remembering


def counter_in_a_closure():
    count = 0

    def more():
        nonlocal count
        return (count := count + 1)

    return more


class Simulator(gym.utils.EzPickle):
    """Its pickle holds only its arguments."""

    games = 0

    def __call__(self):
        self.games += 1
        return self.games


class Saved(Lottery):
    """Holds what cannot be read, and says itself what its state is."""

    def __init__(self, growth=0):
        super().__init__()
        self.lock, self.level, self.growth = threading.Lock(), 0, growth

    def bonus(self):
        self.level += self.growth
        return self.level

    def state_dict(self):
        return {"level": self.level, "left": self.left}

    def load_state_dict(self, state):
        vars(self).update(state)


class Heavier(gym.Wrapper):
    """Its memory is in Gymnasium's env."""

    def reset(self, **options):
        self.unwrapped.bonus = getattr(self.unwrapped, "bonus", 0) + 1
        return super().reset(**options)

    def step(self, action):
        return 0, self.unwrapped.bonus, True, False, {}


@pytest.mark.parametrize(
    "make",
    [
        remembering(lambda: iter(range(10**6))),
        remembering(lambda: (n for n in itertools.count())),
        remembering(counter_in_a_closure),
        remembering(lambda: np.random.default_rng(0).random),
        remembering(Simulator),
        partial(Saved, 1),
        lambda: Heavier(gym.make("FrozenLake-v1")),
        lambda: gym.vector.SyncVectorEnv([partial(Saved, 1)] * 2),
    ],
    ids=["iterator", "unreadable", "closure", "generator", "own pickle", "state_dict", "below a wrapper", "vector"],
)
def test_what_an_env_remembers_never_reaches_the_next_evaluation(make):
    run, evaluations, _ = heard(RUN, make)
    assert evaluations == (rlframe.evaluate(run, env=make),) * 3


def test_an_env_that_saves_itself_is_kept():
    _, _, calls = heard(RUN, Saved)
    assert calls[2]["made"] == calls[0]["made"]


@pytest.mark.parametrize("env_id", ["Taxi-v4", "LunarLander-v3", "BipedalWalker-v3", "Hopper-v5"])
def test_gymnasiums_envs_are_kept_and_play_as_new_ones(env_id):
    env, spec = gym.make(env_id), rlframe.build("agent", "ppo")
    codecs = Codecs.of(spec, env.observation_space, env.action_space)
    with LocalEnvs([env], *codecs) as envs:
        rounds = []
        for _ in range(2):
            digest, rng = envs.restart(np.random.SeedSequence(0)), np.random.default_rng(0)
            rounds.append([digest, *(envs.step(envs.actions.random(rng, 1)).next_obs.tobytes() for _ in range(150))])
    assert rounds[0][0] is not None
    assert rounds[0] == rounds[1]


def test_a_function_in_a_wrapper_of_gymnasiums_counts():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _, more=counter_in_a_closure(): more())  # noqa: B008
    before = state_digest([env])
    env.func(0)
    assert before != state_digest([env])


@pytest.mark.parametrize(
    "config",
    [
        {"env": {"id": "FrozenLake-v1"}, "agent": {"name": "mcts", "simulations": 10}},
        {"env": {"id": "toy_envs:Walk-v0", "num_envs": 2}, "agent": "q_learning"},
        {"env": {"id": "Blackjack-v1", "num_envs": 5, "vector": "subprocess"}, "agent": "q_learning"},
    ],
    ids=["search", "walk", "workers"],
)
def test_the_scores_are_those_of_new_envs_that_all_step_on(config, monkeypatch):
    config |= {"steps": 20, "eval": {"every": 10, "episodes": 12}}
    _, evaluations, _ = heard(config)
    for envs in LocalEnvs, WorkerEnvs:
        monkeypatch.delattr(envs, "rest")
        monkeypatch.delattr(envs, "restart")
    assert heard(config)[1] == evaluations
