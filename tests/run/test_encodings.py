"""A run, its evaluation, its resume, its policy and its ONNX model all see and act in one way."""

import json
import shutil
import tracemalloc
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import rlframe
from rlframe.run import store
from runs import SMALL_PPO, assert_same_run
from stored_envs import Stored
from toy_envs import Spaces

STORED = Path(__file__).parents[1] / "fixtures" / "97b7bec"
PPO = SMALL_PPO | {"lr": 0.02, "batch_size": 32}
DQN = {"name": "dqn", "network": {"hidden": [16]}, "lr": 0.01, "warmup_steps": 50, "train_every": 1}


class Cue(gym.Env):
    """Episodes of one step, which pay 1 for repeating a random bit. ``show`` makes an observation of it and a decoy."""

    action_space = Discrete(2)

    def __init__(self, observation_space, show):
        self.observation_space, self.show = observation_space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=2).tolist()
        return self.show(*self.bits), {}

    def step(self, action):
        return self.show(*self.bits), float(action == self.bits[0]), True, False, {}


def timestamps(dtype=np.float64, offset=1.7e9):
    return Cue(Box(-np.inf, np.inf, (1,), dtype), lambda cue, _: np.array([offset + 10 * cue], dtype))


def named(*keys):
    return Cue(Dict([(key, Discrete(2)) for key in keys]), lambda cue, decoy: {"cue": cue, "decoy": decoy})


def trained(agent, env, **config):
    return rlframe.train({"agent": agent, "steps": 320, "eval": {"episodes": 20, "every": 320}} | config, env=env)


def exported(run, inputs):
    return onnxruntime.InferenceSession(rlframe.export(run)).run(None, inputs)[0]


def test_small_values_in_a_flat_uint8_box_are_learned():
    env = partial(Cue, Box(0, 255, (2,), np.uint8), lambda *bits: np.uint8(bits))
    assert trained(PPO | {"normalize_obs": False}, env).evaluation.mean_return == 1


@pytest.mark.parametrize(
    ("agent", "dtype", "offset"), [(PPO, np.float64, 1.7e9), (DQN | {"normalize_obs": True}, np.int64, 2**62)]
)
def test_large_numbers_are_told_apart_by_a_run_its_policy_and_its_model(agent, dtype, offset):
    env, obs = partial(timestamps, dtype, offset), np.array([[offset + 10], [offset]], dtype)
    run = trained(agent, env)
    assert run.evaluation.mean_return == rlframe.evaluate(run, env=env, seed=1).mean_return == 1
    assert list(map(rlframe.load_policy(run), obs)) == exported(run, {"obs": obs}).tolist() == [1, 0]


def test_tiles_resolve_a_narrow_range_of_large_numbers():
    env = partial(Cue, Box(1.7e9, 1.7e9 + 10, (1,), np.float64), lambda cue, _: np.array([1.7e9 + 10 * cue]))
    assert trained({"name": "linear_sarsa", "epsilon": 0.5}, env).evaluation.mean_return == 1


def test_workers_share_one_origin_and_a_resume_keeps_it():
    config = {"agent": PPO, "steps": 640, "env": {"num_envs": 4, "vector": "subprocess"}, "eval": {"episodes": 0}}
    run = rlframe.resume(rlframe.train(config, env=timestamps), steps=768, env=timestamps)
    assert run.metrics[-1]["return"] > 0.9
    assert list(map(rlframe.load_policy(run), [[1.7e9], [1.7e9 + 10]])) == [0, 1]


def test_workers_take_the_origin_that_one_process_takes():
    def scattered():
        env = timestamps()
        return gym.wrappers.TransformObservation(env, lambda x: x + env.np_random.random(), env.observation_space)

    config = {"agent": PPO, "steps": 128, "eval": {"episodes": 0}}
    runs = (
        rlframe.train(config | {"env": {"num_envs": 2, "vector": x}}, env=scattered) for x in ("sync", "subprocess")
    )
    assert_same_run(*runs)


@pytest.mark.parametrize("agent", [PPO, {"name": "q_learning", "lr": 0.3, "epsilon": 0.5}], ids=["ppo", "tabular"])
def test_the_parts_of_a_dict_go_by_name(agent):
    first, swapped = partial(named, "cue", "decoy"), partial(named, "decoy", "cue")
    run = trained(agent, first)
    assert rlframe.evaluate(run, env=swapped).mean_return == 1
    other = shutil.copytree(run, "other")
    resumed = rlframe.resume(other, steps=400, env=lambda: swapped())
    assert_same_run(resumed, rlframe.resume(run, steps=400, env=first))
    assert rlframe.evaluate(resumed, env=first).mean_return == 1


def test_a_bound_far_from_0_is_learned_from_as_one_at_0():
    def run_from(low):
        space = Box(low, np.inf, (1,), np.float64)
        return trained(PPO, partial(Spaces, Discrete(1), space, lambda action: -abs(action[0] - low - 2)), steps=640)

    far, near = (run_from(low).evaluation.mean_return for low in (10, 0))
    assert far == pytest.approx(near, abs=1e-3)
    assert far > -5  # Half of what the action at the bound gets.


@pytest.mark.parametrize("name", ["flat-uint8-replay", "float-image", "float64", "half-bounded", "dict"])
def test_a_run_of_format_1_keeps_its_encoding_through_a_further_save_and_in_onnx(name):
    folder, env = shutil.copytree(STORED / name, "run"), Stored(name.removesuffix("-replay"))
    expected = json.loads((STORED / "expected.json").read_text())[name]["actions"]
    observations = [env.reset(seed=seed)[0] for seed in range(24)]
    before = store.load(Path(folder, "policy.safetensors"), "policy")
    rlframe.resume(folder, steps=150)
    after = store.load(Path(folder, "policy.safetensors"), "policy")
    assert (after["step"], after["format"], after["spaces"]) == (150, store.FORMAT, before["spaces"])

    store.save(Path(folder, "policy.safetensors"), "policy", after | {"agent": before["agent"]})
    inputs = (
        {"obs": observations}
        if name != "dict"
        else {f"obs.{key}": [one[key] for one in observations] for key in observations[0]}
    )
    assert exported(folder, {key: np.array(rows) for key, rows in inputs.items()}) == pytest.approx(
        np.array(expected), abs=1e-4
    )


class Masked(gym.Env):
    """Allows one value of each coordinate, and says which in its observation or its info."""

    action_space = MultiDiscrete([2, 3])

    def __init__(self, where):
        self.where = where
        self.observation_space = Dict(action_mask=MultiBinary(5), side=Discrete(2)) if where == "obs" else Discrete(2)

    def reset(self, *, seed=None, options=None):
        mask = np.int8([1, 0, 0, 0, 1])
        return ({"action_mask": mask, "side": 0}, {}) if self.where == "obs" else (0, {"action_mask": mask})

    def step(self, action):
        obs, info = self.reset()
        return obs, 0.0, True, False, info


@pytest.mark.parametrize(("agent", "where"), [(PPO, "info"), (DQN, "info"), (PPO, "obs"), ("q_learning", "obs")])
def test_the_model_obeys_a_mask_of_several_coordinates(agent, where):
    run = trained(agent, partial(Masked, where), steps=64)
    only = np.array(list(np.ndindex(2, 3)))
    mask, zeros = np.hstack([only[:, :1] == np.arange(2), only[:, 1:] == np.arange(3)]), np.zeros(6, np.int64)
    own = {"obs.action_mask": mask.astype(np.int8), "obs.side": zeros}
    assert np.array_equal(exported(run, own if where == "obs" else {"obs": zeros, "action_mask": mask}), only)


def test_a_table_is_held_once_by_the_learner_and_once_by_the_evaluation():
    env = partial(Spaces, Discrete(500_000), Discrete(10))
    trained("q_learning", partial(Spaces, Discrete(2), Discrete(2)), steps=5)  # Imports and compiles.
    tracemalloc.start()
    trained("q_learning", env, steps=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * 500_000 * 10 * 9  # A value and a mask's entry take 9 bytes.
