import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.factory import EnvFactory
from toy_envs import Walk

TINY = {"agent": "q_learning", "steps": 5, "eval": {"episodes": 1}}


def test_an_env_gets_its_kwargs_unchanged_in_every_command():
    kwargs = {"goal": (5, (1, 2)), "cost": {1: 2.0, (0, 0): [3]}, "limit": math.inf, "word": "None", "map": Path("a")}
    kwargs |= {"grid": np.eye(2, dtype=np.int8), "dtype": np.float32, "none": None}
    received = []

    def make(**given):
        received.append(repr(given))
        return Walk()

    run = rlframe.train(TINY | {"env": {"kwargs": kwargs}}, env=make)
    rlframe.evaluate(run, env=make)
    rlframe.resume(run, steps=10, env=make)
    assert set(received) == {repr(kwargs)}


def test_an_argument_that_cannot_be_stored_is_refused():
    with pytest.raises(rlframe.InputError, match=r"env\.kwargs\.kind: .*env=factory"):
        rlframe.train(TINY | {"env": {"id": "toy_envs:Walk-v0", "kwargs": {"kind": dict}}})


def test_a_list_gives_a_wrapper_its_tuple():
    config = EnvConfig(id="CartPole-v1", wrappers=[{"name": "ReshapeObservation", "shape": [2, 2]}])
    assert EnvFactory(config)().observation_space.shape == (2, 2)


@pytest.mark.parametrize("limit", [5, 400])
def test_the_time_limit_replaces_a_factorys_own(limit):
    env = EnvFactory(EnvConfig(max_episode_steps=limit), lambda: gym.make("MountainCar-v0"))()
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]
