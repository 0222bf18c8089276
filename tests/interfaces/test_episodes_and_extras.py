"""What an agent hears of episodes, and the arrays that travel beside a step."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import rlframe
from costly import Costly
from pages import files
from rlframe.deep import OffPolicyAgent, OnPolicyAgent
from rlframe.wiring import registry
from rlframe_plugins.off_policy import DQN, DQNAgent
from rlframe_plugins.policy_gradient import Reinforce, ReinforceAgent
from runs import Crash, CrashAfter, assert_same_run
from sandbox import own_registry

ID = "costly:Costly-v0"


class Counting(rlframe.AgentSpec):
    """Knows each episode's time only from what it is told, and takes action 1 while it agrees with the env."""

    info_keys = ("cost", "where")

    def build(self, context):
        return Counter(context)


class Counter(rlframe.Agent):
    policy_attributes = ()

    def __init__(self, context):
        self.time = np.full(context.num_envs, -100)

    def begin_episodes(self, envs):
        self.time[envs] = 0

    def act(self, obs, *, explore, mask=None):
        time, self.time = self.time, self.time + 1
        return rlframe.Choice((time == obs[:, 0]).astype(np.int64), {"time": time})

    def observe(self, transition):
        extras = transition.extras
        assert extras["time"].tolist() == transition.obs[:, 0].tolist()
        assert extras["where"].tolist() == transition.next_obs.tolist()
        assert extras["cost"].dtype == np.float32
        return {"cost": extras["cost"].mean()}


def vector(mode):
    return SyncVectorEnv([partial(gym.make, ID)] * 3, autoreset_mode=mode)


ENVS = {
    "one": ({"id": ID}, None),
    "sync": ({"id": ID, "num_envs": 3}, None),
    "subprocess": ({"id": ID, "num_envs": 3, "vector": "subprocess"}, None),
    **{mode.value: ({}, partial(vector, mode)) for mode in AutoresetMode},
}


@pytest.mark.parametrize(("env", "factory"), ENVS.values(), ids=ENVS)
def test_starts_and_extras_reach_an_agent_in_training_in_evaluation_and_after_a_resume(env, factory):
    rlframe.register(Counting)
    config = {"env": env, "agent": "counting", "steps": 120, "log_every": 10, "checkpoint_every": 7}
    run = rlframe.train(config, env=factory, progress=False)
    assert {row["cost"] for row in run.metrics} == {1}
    assert run.evaluation.returns == run.evaluation.lengths
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "broken"}, env=factory, hooks=[CrashAfter(50)], progress=False)
    assert_same_run(rlframe.resume("broken", env=factory, progress=False).path, run.path)


def test_a_loaded_policy_is_at_a_start_and_reset_takes_it_there_again():
    rlframe.register(Counting)
    policy = rlframe.load_policy(rlframe.train({"env": ID, "agent": "counting", "steps": 5}, progress=False))
    assert [policy(np.float32([time, 4])) for time in (0, 1, 0)] == [1, 1, 0]
    policy.reset()
    assert policy(np.float32([0, 4])) == 1


@pytest.mark.parametrize("vector", ["sync", "native"])
def test_a_missing_key_of_info_is_named(vector):
    rlframe.register(Counting)
    with pytest.raises(rlframe.RunError, match="info has no 'cost', which the agent learns from"):
        rlframe.train({"env": {"id": "CartPole-v1", "vector": vector}, "agent": "counting"}, progress=False)


def test_an_evaluation_env_needs_no_keys():
    class Quiet(Costly):
        def step(self, action):
            return *super().step(action)[:4], {}

    rlframe.register(Counting)
    evaluation = rlframe.evaluate(
        rlframe.train({"env": ID, "agent": "counting", "steps": 5}, progress=False), env=Quiet
    )
    assert evaluation.returns == evaluation.lengths


@pytest.mark.parametrize("extras", [{"reward": np.zeros(1)}, {"cost": np.zeros(1)}, {"time": np.zeros(2)}])
def test_an_extra_needs_its_own_name_and_a_row_for_each_env(extras, monkeypatch):
    rlframe.register(Counting)
    monkeypatch.setattr(Counter, "act", lambda *_, **__: rlframe.Choice(np.zeros(1, np.int64), extras))
    with pytest.raises(rlframe.RunError, match=f"extra '{next(iter(extras))}' needs a name of its own"):
        rlframe.train({"env": ID, "agent": "counting"}, progress=False)


@pytest.mark.parametrize(
    "given",
    [({"mu": [1]}, {"mu": [0.75]}), ({"mu": [1.0]}, None), (None, {"mu": [1.0]}), ({"mu": [[1]]}, {"mu": [[1, 2]]})],
    ids=["dtype", "dropped", "late", "shape"],
)
def test_extras_that_change_in_mid_run_stop_it(given, monkeypatch):
    rlframe.register(Counting)
    action, turns = np.zeros(1, np.int64), iter(given)
    monkeypatch.setattr(Counter, "act", lambda *_, **__: rlframe.Choice(action, x) if (x := next(turns)) else action)
    monkeypatch.setattr(Counter, "observe", lambda *_: None)
    with pytest.raises(rlframe.RunError, match=r"mu.*every step needs the same"):
        rlframe.train({"env": ID, "agent": "counting"}, progress=False)


def test_info_keys_as_one_word_are_refused(monkeypatch):
    monkeypatch.setattr(rlframe.register(Counting), "info_keys", "cost")
    with pytest.raises(rlframe.InputError, match=r"should be a tuple, as in \('cost',\)"):
        rlframe.train({"env": ID, "agent": "counting"}, progress=False)


def test_a_policy_that_remembers_is_not_exported():
    Path("sticky.py").write_text(files("extending.md")["sticky.py"], encoding="utf-8")
    with own_registry():
        registry.add_plugin("sticky.py")
        agent = {"name": "sticky", "warmup_steps": 8, "network": {"hidden": []}}
        run = rlframe.train({"env": "Acrobot-v1", "agent": agent, "steps": 20, "eval": {"episodes": 0}}, progress=False)
        with pytest.raises(rlframe.InputError, match="remembers earlier observations"):
            rlframe.export(run)


def tracing(spec, agent, skeleton):
    """A variant that reports how far the extras in its batches are from the steps that they came with."""

    class Agent(agent):
        def act(self, obs, *, explore, mask=None):
            return rlframe.Choice(skeleton.act(self, obs, explore=explore, mask=mask), {"seen": obs.astype(int)})

        def update(self, batch):
            assert batch.extras["seen"].dtype == torch.int64
            gaps = batch.extras["seen"] - batch.obs, batch.extras["cost"] - batch.action
            return super().update(batch) | {"gap": sum(gap.abs().sum() for gap in gaps)}

    class Tracing(spec):
        """Reports the gap."""

        replayable, info_keys, normalize_obs = True, ("cost",), False

        def build(self, context):
            return Agent(self, context)

    return rlframe.register(Tracing)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        ((DQN, DQNAgent, OffPolicyAgent), {"warmup_steps": 9, "buffer": {"name": "replay", "capacity": 50}}),
        ((DQN, DQNAgent, OffPolicyAgent), {"warmup_steps": 9, "buffer": {"name": "prioritized", "n_step": 2}}),
        ((Reinforce, ReinforceAgent, OnPolicyAgent), {"rollout_steps": 8, "batch_size": 4}),
    ],
    ids=["replay", "prioritized", "whole episodes"],
)
def test_extras_stay_with_their_steps_through_buffers_batches_and_a_resume(classes, options, caplog):
    tracing(*classes)
    config = {"env": {"id": ID, "num_envs": 2}, "agent": {"name": "tracing", "network": {"hidden": [4]}, **options}}
    config |= {"steps": 200, "log_every": 40, "checkpoint_every": 70}
    run = rlframe.train(config, progress=False)
    assert [row["gap"] for row in run.metrics] == [0] * 5
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "broken"}, hooks=[CrashAfter(100)], progress=False)
    assert_same_run(rlframe.resume("broken", progress=False).path, run.path)
    assert not caplog.text


def test_a_buffer_that_drops_extras_is_named(monkeypatch):
    tracing(DQN, DQNAgent, OffPolicyAgent)
    sample = rlframe.replay.Ring.sample
    monkeypatch.setattr(rlframe.replay.Ring, "sample", lambda *given: sample(*given)._replace(extras={}))
    with pytest.raises(rlframe.RunError, match=r"extras, which UniformRing\.sample leaves out"):
        rlframe.train({"env": ID, "agent": {"name": "tracing", "warmup_steps": 4}, "steps": 20}, progress=False)


def test_value_expansion_refuses_a_base_that_reads_info():
    tracing(DQN, DQNAgent, OffPolicyAgent)
    with pytest.raises(rlframe.InputError, match=r"base: learns from info\['cost'\], which a model cannot imagine"):
        registry.load("agent", "mve").from_config({"name": "mve", "base": "tracing"})
