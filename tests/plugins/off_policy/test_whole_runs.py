"""Every agent with every buffer, through the real loop."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import rlframe
from rlframe.run import store
from runs import Crash, CrashAfter, assert_same_run

SMALL = {"warmup_steps": 30, "batch_size": 8, "network": {"hidden": [8]}, "lr": {"start": 3e-3, "end": 0}}
VALUES = {"train_every": 2, "target_every": 7}
RAINBOW = VALUES | {"double": True, "dueling": True}
PRIORITIZED = {"buffer": {"name": "prioritized", "n_step": 3, "capacity": 50}}
AGENTS = {
    "dqn": ("CartPole-v1", {"name": "dqn"} | VALUES),
    "dqn, masks": ("Taxi-v4", {"name": "dqn"} | RAINBOW | PRIORITIZED),
    "c51": ("CartPole-v1", {"name": "c51"} | RAINBOW | PRIORITIZED),
    "ddpg": ("Pendulum-v1", {"name": "ddpg", "noise": "ornstein_uhlenbeck"} | PRIORITIZED),
    "td3": ("Pendulum-v1", {"name": "td3", "normalize_obs": True} | PRIORITIZED),
    "sac, hard targets": ("Pendulum-v1", {"name": "sac", "tau": 1, "target_every": 7} | PRIORITIZED),
    "sac, masks": ("Taxi-v4", {"name": "sac", "network": {"hidden": [8], "layer_norm": True}} | PRIORITIZED),
}


@pytest.mark.parametrize(("env", "agent"), AGENTS.values(), ids=AGENTS)
def test_a_run_equals_its_eager_twin_and_its_resumed_twin(env, agent, caplog):
    config = {"env": {"id": env, "num_envs": 3}, "agent": SMALL | agent, "steps": 90, "eval": {"episodes": 0}}
    config |= {"checkpoint_every": 60, "log_every": 15}
    whole, eager = rlframe.train(config), rlframe.train(config, ["executor=eager"])
    fast, slow = (load_file(run.path / "policy.safetensors") for run in (whole, eager))
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-3)
    with pytest.raises(Crash):
        rlframe.train(config, ["out=broken"], hooks=[CrashAfter(75)])
    assert_same_run(whole, rlframe.resume("broken"))
    assert not caplog.messages


class OnlyAllowed(gym.Wrapper):
    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return super().step(action)


@pytest.mark.parametrize("name", ["dqn", "c51", "sac"])
def test_no_masked_action_is_taken(name):
    config = {"agent": SMALL | {"name": name}, "steps": 80, "eval": {"episodes": 1, "max_steps": 20}}
    assert rlframe.train(config, env=lambda: OnlyAllowed(gym.make("Taxi-v4"))).steps == 80


def test_the_atari_preset_runs_and_resumes_with_each_frame_stored_once(caplog):
    pytest.importorskip("ale_py")
    pytest.importorskip("cv2")
    short = {"steps": 24, "agent.warmup_steps": 16, "agent.batch_size": 4, "agent.buffer.capacity": 100}
    run = rlframe.resume(rlframe.train("dqn-atari", short | {"eval.episodes": 0, "threads": 1}), steps=32)
    buffer = store.load(max((run.path / "checkpoints").glob("*.safetensors")), "checkpoint")["agent"]["buffer"]
    assert (buffer["obs"]["rows"].shape, buffer["obs"]["rows"].dtype) == ((32, 84, 84), np.uint8)
    assert len(buffer["obs"]["older"]["rows"]) == 1
    assert run.metrics[-1]["loss"] > 0
    assert not caplog.messages
