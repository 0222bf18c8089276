from dataclasses import replace

import numpy as np
import pytest

import rlframe
from on_policy import make_agent, step
from runs import tensors
from toy_envs import Walk


def test_one_td_error_moves_the_policy_and_the_critic():
    config = {"name": "actor_critic", "gamma": 0.5, "lr": 0.1, "network": {"hidden": []}}
    agent = make_agent(config, executor="eager")
    (_, logits), (slopes, value) = ([p.detach() for p in net.parameters()] for net in (agent.policy, agent.critic))
    slopes.fill_(1)
    value.fill_(2)
    metrics = agent.observe(replace(step([0], reward=1), next_obs=np.ones((1, 3), np.float32)))
    error = 1 + 0.5 * 5 - 2
    assert (metrics["policy_loss"], metrics["value_loss"]) == pytest.approx((error * np.log(3), error**2))
    # Adam's first step moves each weight by its rate. The successor's value gets no gradient.
    assert [*logits.tolist(), value.item()] == pytest.approx([0.1, -0.1, -0.1, 2.1], abs=1e-4)
    assert slopes.tolist() == [[1, 1, 1]]


def test_a3c_with_one_worker_is_a2c_bit_for_bit():
    def trained(steps, **agent):
        config = {"agent": agent | {"rollout_steps": 8, "network": {"hidden": [4]}}, "eval": {"episodes": 0}}
        return tensors(rlframe.train(config, {"steps": steps}, env=Walk, progress=False))

    assert trained(64, name="a3c", workers=1) == trained(64, name="a2c") != trained(8, name="a2c")
