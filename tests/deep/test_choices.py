"""Masks and ties."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from on_policy import AGENTS, batches_of, make_agent, step
from replaying import batch, by_hand, made, set_outputs
from rlframe.deep import Exploration, best
from rlframe_plugins.distributions.densities import MultiCategorical

PAIR, ALLOWED = spaces.MultiDiscrete([2, 3]), np.int8([1, 0, 1, 0, 1])


def choices(count):
    """For one coordinate, each action's logit and whether it is allowed."""
    pairs = st.lists(st.tuples(st.floats(-5, 5), st.booleans()), min_size=count, max_size=count)
    return pairs.filter(lambda pairs: any(allowed for _, allowed in pairs))


@given(choices(2), choices(3))
def test_a_masked_distribution_is_that_of_the_allowed_actions_alone(first, second):
    logits, mask = (torch.tensor([column]) for column in zip(*first, *second, strict=True))
    counts = [sum(allowed for _, allowed in part) for part in (first, second)]
    ours, other = (MultiCategorical(x, [2, 3], mask) for x in (logits, logits.cos()))
    alone, other_alone = (MultiCategorical(x[mask][None], counts) for x in (logits, logits.cos()))
    torch.testing.assert_close(ours.entropy(), alone.entropy())
    torch.testing.assert_close(ours.kl(other.frozen()), alone.kl(other_alone))
    torch.testing.assert_close(ours.log_prob(ours.mode()), alone.log_prob(alone.mode()))


class Pair(gym.Env):
    """Fails on a forbidden action."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), PAIR

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {"action_mask": ALLOWED}

    def step(self, action):
        assert ALLOWED[action + np.array([0, 2])].all(), f"{action} is forbidden"
        return np.zeros(1, np.float32), float(action[1]), True, False, {"action_mask": ALLOWED}


ON_POLICY = [{"name": name} | ({} if name == "actor_critic" else {"rollout_steps": 16}) for name in AGENTS]
OFF_POLICY = [
    {"name": name, "warmup_steps": 24, "batch_size": 8, "buffer": {"capacity": 100}} for name in ("dqn", "c51", "sac")
]


@pytest.mark.parametrize("agent", ON_POLICY + OFF_POLICY, ids=lambda agent: agent["name"])
def test_no_agent_takes_a_forbidden_coordinate(agent):
    agent = agent | {"network": {"hidden": [4]}} | ({"workers": 1} if agent["name"] == "a3c" else {})
    run = rlframe.train({"agent": agent, "steps": 48, "executor": "eager"}, env=Pair, progress=False)
    assert run.steps == 48
    assert run.metrics[-1].get("entropy", 0) <= math.log(2) + 1e-6


@pytest.mark.parametrize("name", ["ppo", "reinforce"])
def test_steps_that_were_stored_without_masks_count_as_allowing_everything(name):
    agent = make_agent({"name": name, "rollout_steps": 4}, PAIR, executor="eager")
    batches = batches_of(agent)
    for time in range(4):
        taken = step([0], terminated=time == 3)
        taken.action = np.array([[1, 1]] if time < 3 else [[0, 0]])
        taken.mask = taken.next_mask = None if time < 3 else ALLOWED[None].astype(bool)
        agent.observe(taken)
    assert np.exp(batches[0].log_prob) == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])


def test_a_forbidden_action_loses_to_any_value():
    assert best(torch.tensor([[0, -1e20]]), torch.tensor([[False, True]]), False).item() == 1


@pytest.mark.parametrize(("wanted", "target"), [(1, 0.98 * math.log(2)), (0.3, 0.3), (None, 0.5 * math.log(2))])
def test_the_target_entropy_of_sac_is_one_that_the_allowed_actions_can_have(wanted, target):
    agent = by_hand({"name": "sac", "target_entropy": wanted}, spaces.Discrete(10))
    assert agent.target_entropy(torch.arange(10)[None] < 2).item() == pytest.approx(target)


def test_the_temperature_of_sac_falls_when_the_policy_is_as_random_as_the_mask_allows():
    config = {"name": "sac", "target_entropy": 1, "network": {"hidden": []}}
    agent, mask = made("agent", config, actions=spaces.Discrete(10)), [[True] * 2 + [False] * 8]
    set_outputs(agent.policy, [0.0] * 10, [0.0] * 10)
    agent.update(batch([0], [0], [0], mask=mask, next_mask=mask))
    assert agent.log_alpha < 0


@pytest.mark.parametrize("name", ["dqn", "c51"])
def test_exact_ties_split_evenly_while_exploring(name):
    agent = by_hand({"name": name, "epsilon": 0, "warmup_steps": 0}, spaces.Discrete(4))
    for parameter in agent.policy.parameters():
        parameter.detach().zero_()
    obs, mask = np.zeros((3000, 1), np.float32), np.tile([True, False, True, True], (3000, 1))
    shares = np.bincount(agent.act(obs, explore=True, mask=mask), minlength=4) / 3000
    assert shares == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)
    assert not agent.act(obs, explore=False, mask=mask).any()


class Seeded:
    def generator():
        return np.random.default_rng(0)


def test_only_the_best_values_share_a_tie():
    values = torch.tensor([1.0, 2, 0, 2]).expand(2000, 4)
    torch.manual_seed(0)
    for action in best(values, None, True).numpy(), Exploration(None, Seeded).choose(values.numpy(), None, 0):
        assert np.bincount(action) / 2000 == pytest.approx([0, 0.5, 0, 0.5], abs=0.04)
