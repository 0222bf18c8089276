"""``vector: subprocess`` gives what ``sync`` gives, whichever process steps an env."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import rlframe
from rlframe import machine
from rlframe.run import store
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.envs import workers as worker_envs
from rlframe.run.factory import EnvFactory
from rlframe.run.processes import reusing_workers
from rlframe.testing.verdict import differences
from toy_envs import Walk
from workers import workers

SHARING = {"name": "subprocess", "isolate": False}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(worker_envs, "cores", lambda **_: 2)


def opened(count, make=None, **config):
    envs = open_envs(EnvFactory(EnvConfig(**config), make), rlframe.build("agent", "ppo"), count)
    envs.reset(np.random.SeedSequence(0))
    return envs


class Eventful(gym.Env):
    """Terminates, truncates, reports, and from some step on gives masks, each copy at times of its own."""

    observation_space, action_space = gym.spaces.Box(0, 255, (3, 1), np.uint8), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(3, 1), dtype=np.uint8), {}

    def step(self, action):
        luck = self.np_random.random(4)
        info = {"cost": luck[0], "episode_metrics": {"luck": luck[1]}}
        info |= {"action_mask": np.arange(3) != action} if luck[1] < 0.02 else {}
        return np.full((3, 1), 80 * action, np.uint8), luck[0] + action, luck[2] < 0.05, luck[3] < 0.05, info


def history(envs, steps, dtype=np.int64):
    seen = []
    for action in np.random.default_rng(0).integers(3, size=(steps, envs.num_envs)).astype(dtype):
        seen.append((list(envs.starting), envs.obs, envs.mask))
        envs.starting = ()
        seen.append(envs.step(action).arrays())
    ended, envs.finished = [[list(field) for field in episodes] for episodes in envs.finished], []
    reported, envs.reported = envs.reported, []
    return seen, ended, reported


def test_every_array_is_that_of_sync_and_a_checkpoint_fits_any_sharing():
    histories = []
    with reusing_workers(), opened(5, Eventful) as other:
        history(other, 40)
        saved = other.state_dict()
        for vector in "sync", SHARING, "subprocess":
            with opened(5, Eventful, vector=vector) as envs:
                played = [history(envs, 60)]
                envs.info_keys = ("cost",)
                played.append(history(envs, 20, np.int32))
                envs.reset(np.random.SeedSequence(1))
                assert envs.load_state_dict(saved) == {}
                histories.append([*played, history(envs, 20)])
    first, last = histories[0][0][0][1], histories[0][1][0][-1]
    assert {"mask", "cost"} <= last.keys() - first.keys()
    assert not differences(histories[0], histories[1])
    assert not differences(histories[0], histories[2])


def test_this_process_steps_a_share_of_gymnasiums_envs_and_lets_go_of_the_memory():
    with opened(1, id="CartPole-v1", vector="subprocess"):
        assert workers() == []
    files = psutil.Process().num_fds()
    with opened(5, id="CartPole-v1", vector="subprocess") as envs:
        assert (len(envs.members), len(workers())) == (3, 1)
    del envs
    assert (workers(), psutil.Process().num_fds()) == ([], files)


@pytest.mark.parametrize(
    ("fault", "vector", "message"),
    [("exit", "subprocess", "worker process died"), ("raise", SHARING, "env 0 raised ConnectionError")],
)
def test_a_failure_in_the_first_share_loses_nothing(fault, vector, message):
    def make(parent=os.getpid()):  # noqa: B008
        return Walk(fault if fault == "raise" or os.getpid() != parent else None, 10)

    config = {"env": {"num_envs": 4, "vector": vector}, "agent": "q_learning", "out": "run"}
    with pytest.raises(rlframe.RunError, match=message):
        rlframe.train(config, env=make)
    assert store.load(Path("run/policy.safetensors"), "policy")["step"] == 36
    assert workers() == []


def test_a_worker_imports_a_package_that_imports_its_own_name_again():
    config = {"id": "ALE/Pong-v5", "kwargs": {"frameskip": 1}, "wrappers": ["AtariPreprocessing"]}  # With OpenCV.
    with opened(2, **config, vector="subprocess") as shared, opened(2, **config) as alone:
        assert not differences(history(shared, 5), history(alone, 5))


def test_the_default_is_stored_as_earlier_runs_stored_it():
    assert [EnvConfig(vector=one).to_config()["vector"] for one in ("subprocess", SHARING)] == ["subprocess", SHARING]


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "350000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(own, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert machine.cores() == expected
