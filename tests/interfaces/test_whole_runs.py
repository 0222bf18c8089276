"""What a third party's modules hold goes through checkpoints, evaluation and policies."""

from pathlib import Path

import pytest
import torch
from torch import nn

import rlframe
from rlframe.deep import StochasticPolicy
from rlframe_plugins.policy_gradient.ppo import PPOAgent
from rlframe_plugins.policy_gradient.ppo_spec import PPO
from runs import SMALL_PPO, Crash, CrashAfter, assert_same_run


class Remembering(StochasticPolicy):
    def __init__(self, policy, context):
        super().__init__(policy.network, policy.head)
        self.calls = 0
        self.register_buffer("trace", torch.zeros(context.num_envs, 4), persistent=False)

    def forward(self, obs, mask=None, explore=False):
        self.calls += 1
        assert len(self.trace) == len(obs)
        self.trace = 0.9 * self.trace + obs
        return super().forward(obs + self.trace / self.calls, mask, explore)


class RememberingAgent(PPOAgent):
    def setup(self):
        self.policy = Remembering(self.policy, self.context)
        super().setup()


def config(agent, out):
    class Spec(PPO):
        """PPO with another agent class."""

        def build(self, context):
            return agent(self, context)

    rlframe.register(Spec, "mine")
    env, evaluation = {"id": "CartPole-v1", "num_envs": 3}, {"every": 192, "episodes": 2}
    cadence = {"steps": 384, "log_every": 96, "checkpoint_every": 150}
    return {"agent": SMALL_PPO | {"name": "mine"}, "env": env, "eval": evaluation, "out": out, **cadence}


def test_a_modules_counter_and_memory_resume_exactly_and_suit_any_number_of_envs():
    settings = config(RememberingAgent, "whole")
    rlframe.train(settings, progress=False)
    with pytest.raises(Crash):
        rlframe.train(settings | {"out": "broken"}, hooks=[CrashAfter(192)], progress=False)
    rlframe.resume("broken", progress=False)
    assert_same_run("whole", "broken")
    policy = rlframe.load_policy("whole")
    assert policy.agent.policy.calls == 384 // 3
    assert policy([0.0] * 4) in (0, 1)


def test_a_run_refuses_what_a_layer_cannot_save_before_its_first_step():
    class Unsavable(PPOAgent):
        def setup(self):
            super().setup()
            self.extra = nn.Identity()
            self.extra.seen = set()

    with pytest.raises(rlframe.InputError, match=r"extra\.seen is a set"):
        rlframe.train(config(Unsavable, "run"), progress=False)
    assert not Path("run").exists()


def changing(change):
    class Changing(PPOAgent):
        def setup(self):
            super().setup()
            self.a, self.b, self.old, self.phase = nn.Linear(1, 1), nn.Linear(1, 1), None, self.update
            self.chosen, self.spare, self.sgd = self.a, nn.Linear(1, 1), torch.optim.SGD(self.a.parameters())

        def observe(self, transition):
            if self.steps == 180:
                vars(self).update(change(self))
            return super().observe(transition)

    return config(Changing, "run")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda agent: {"chosen": agent.b}, "chosen has been replaced"),
        (lambda agent: {"a": agent.b, "b": agent.a}, "a has been replaced"),
        (lambda agent: {"a": nn.Linear(1, 1)}, "a has been replaced"),
        (lambda agent: {"a": nn.Linear(1, 1), "chosen": nn.Linear(1, 1)}, "chosen is shared in another way"),
        (lambda agent: {"phase": agent.learn}, "phase has been replaced"),
        (lambda agent: {"sgd": torch.optim.Adam(agent.a.parameters())}, "sgd has been replaced"),
        (lambda agent: {"old": nn.Linear(1, 1)}, "old was made after the start"),
    ],
    ids=["alias", "swap", "still held", "parted", "function", "class", "new"],
)
def test_a_part_that_a_resume_would_not_find_is_refused_at_the_first_checkpoint_that_holds_it(change, named):
    with pytest.raises(rlframe.RunError, match=f"at step 300 with the policy saved, but no checkpoint: agent.{named}"):
        rlframe.train(changing(change), progress=False)


def test_a_part_may_give_way_to_another_of_its_class():
    rlframe.train(changing(lambda agent: {"spare": nn.Linear(1, 1), "phase": agent.update}), progress=False)
