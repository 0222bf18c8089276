"""Defaults for many envs, budgets that allow no update, and schedules over a resume."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from on_policy import AGENTS
from rlframe.deep import OnPolicyAgent, StochasticPolicy
from rlframe.run.folder import RunFolder
from rlframe.testing.trial import Watcher
from rlframe.wiring.config import load_config
from runs import Crash, CrashAfter, assert_same_run


def config(agent, num_envs=1, **rest):
    return {"env": {"id": "CartPole-v1", "num_envs": num_envs}, "agent": agent, "eval": {"episodes": 0}} | rest


def settled(agent, num_envs, **rest):
    return load_config(rlframe.RunConfig, config(agent, num_envs, **rest)).agent


@given(st.sampled_from([*AGENTS, "alphazero"]), st.integers(1, 4096))
def test_the_defaults_allow_several_updates_at_any_number_of_envs(name, num_envs):
    assert settled(name, num_envs).rollout_steps * num_envs <= 100_000 / 6


@pytest.mark.parametrize("name", [*AGENTS, "alphazero", "mve"])
@pytest.mark.parametrize("steps", [100, 100_000, 10**7])
def test_one_env_has_the_plain_defaults(name, steps):
    assert settled(name, 1, steps=steps).to_config() == rlframe.build("agent", name).to_config()


def test_rollouts_are_shortened_only_as_far_as_the_budget_asks():
    assert [settled("ppo", 64, steps=steps).rollout_steps for steps in (10**5, 10**6, 10**7)] == [32, 320, 2048]


def test_a_default_warm_up_takes_each_env_into_its_episode():
    assert [settled("dqn", count).warmup_steps for count in (8, 256, 1024)] == [1000, 8192, 25_000]
    assert settled("mve", 256).base.warmup_steps == 8192
    assert settled({"name": "dqn", "warmup_steps": 1000}, 256).warmup_steps == 1000


def test_what_the_user_set_stays():
    assert (spec := settled({"name": "a2c", "rollout_steps": 32}, 1024)).rollout_steps == 32
    assert spec.lr == rlframe.build("agent", "a2c").lr
    assert settled({"name": "a2c", "lr": 7e-4}, 1024).lr.start == 7e-4 < settled("a2c", 1024).lr.start


def test_ppo_learns_with_64_envs_and_stores_its_rollout():
    run = rlframe.train(config("ppo", 64, steps=8192, eval={"episodes": 5}), progress=False)
    assert run.evaluation.mean_return > 100  # Chance is 22.
    assert RunFolder(run).read_config()["agent"]["rollout_steps"] == 32


TINY = {"network": {"hidden": [4]}}
WARM = TINY | {"warmup_steps": 20, "train_every": 4, "batch_size": 4, "buffer": {"capacity": 100}}


@pytest.mark.parametrize(
    ("agent", "setting"),
    [
        (TINY | {"name": "ppo", "rollout_steps": 12}, "rollout_steps"),
        (TINY | {"name": "alphazero", "rollout_steps": 12, "simulations": 2, "gradient_steps": 1}, "rollout_steps"),
        (WARM | {"name": "dqn"}, "warmup_steps"),
        ({"name": "mve", "horizon": 0, "base": WARM | {"name": "dqn"}}, "warmup_steps"),
    ],
    ids=["ppo", "alphazero", "dqn", "mve"],
)
def test_a_budget_that_allows_no_update_is_refused_and_the_least_other_one_learns(agent, setting):
    with pytest.raises(rlframe.InputError, match=f"steps: 23 .* at step 24 .*{setting}"):
        rlframe.train(config(agent, 2, steps=23, out="run"))
    assert not Path("run").exists()
    assert "grad_norm" in rlframe.train(config(agent, 2, steps=24, executor="eager"), progress=False).metrics[-1]


def test_a_stored_run_without_an_update_opens_and_extends(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rlframe.OnPolicySpec, "check_budget", lambda *budget: None)
        rlframe.train(config(TINY | {"name": "ppo", "rollout_steps": 32}, steps=10, out="run"), progress=False)
    assert rlframe.resume("run").steps == 10
    assert "grad_norm" in rlframe.resume("run", steps=32, progress=False).metrics[-1]


def test_a_run_in_which_no_episode_ended_fails_and_can_be_extended():
    endless = {"env": "MountainCar-v0", "agent": TINY | {"name": "reinforce", "rollout_steps": 10}, "out": "run"}
    with pytest.raises(rlframe.RunError, match=r"nothing was learned.*env\.max_episode_steps"):
        rlframe.train(endless | {"steps": 50, "eval": {"episodes": 0}}, progress=False)
    assert "grad_norm" in rlframe.resume("run", steps=200, progress=False).metrics[-1]


class Cooling(StochasticPolicy):
    def distribution(self, obs, mask=None):
        return self.head(self.network(obs) / self.temperature[0](), mask)


class CoolingAgent(OnPolicyAgent):
    """Its policy reads one schedule, and torch's own optimiser another."""

    def setup(self):
        self.policy = Cooling(self.policy.network, self.policy.head)
        temperature = self.scheduled(rlframe.Schedule(start=2, end=1))
        self.policy.temperature = [lambda: temperature]  # Out of the sight of what saves state.
        self.optimizer = torch.optim.AdamW(self.policy.parameters(), self.scheduled(self.spec.lr))

    def update(self, batch):
        log_prob = self.policy.distribution(batch.obs).log_prob(batch.action)
        self.optimizer.zero_grad()
        (-log_prob * batch.advantage).mean().backward()
        self.optimizer.step()
        return {"rate": self.optimizer.param_groups[0]["lr"], "gap": (log_prob - batch.log_prob).abs().max()}


class CoolingSpec(rlframe.OnPolicySpec):
    """A policy gradient with schedules."""

    def build(self, context):
        return CoolingAgent(self, context)


def test_schedules_go_on_after_a_resume_and_hold_in_a_saved_policy():
    rlframe.register(CoolingSpec, name="cooling")
    agent = TINY | {"name": "cooling", "rollout_steps": 16, "lr": {"start": 0.04, "end": 0}}
    whole = config(agent, steps=64, log_every=8, checkpoint_every=24)
    with pytest.raises(Crash):
        rlframe.train(whole | {"out": "broken"}, hooks=[CrashAfter(32)], progress=False)
    seen = []
    watcher = Watcher(start=lambda training: seen.append(training.agent.policy.temperature[0]().item()))
    run = rlframe.resume("broken", hooks=[watcher], progress=False)
    assert seen == [1.75]
    assert [row["rate"] for row in run.metrics[1::2]] == pytest.approx([0.04, 0.03, 0.02, 0.01])
    assert max(row["gap"] for row in run.metrics[1::2]) < 1e-6
    assert_same_run(run.path, rlframe.train(whole, progress=False).path)
    assert rlframe.load_policy(run).agent.policy.temperature[0]() == 1


def test_a_saved_alphazero_explores_at_its_last_temperature():
    search = {"simulations": 3, "gradient_steps": 1, "acts_with_search": True, "temperature": {"start": 1, "end": 0}}
    run = rlframe.train(config(TINY | {"name": "alphazero"} | search, steps=16), progress=False)
    agent = rlframe.load_policy(run).agent
    assert agent.spec.temperature.at(agent.steps, agent.context.steps) == 0
