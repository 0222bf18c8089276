"""Buffers and off-policy agents, built without a run."""

from copy import deepcopy

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

import rlframe
from rlframe.deep import OffPolicyBatch
from rlframe.spaces import Actions, Observations

LINE, TWO, UNIT = Box(-np.inf, np.inf, (1,)), Discrete(2), Box(-1, 1, (1,))


def made(kind, config, observations=LINE, actions=TWO, **settings):
    context = rlframe.Context(
        observations=Observations(observations),
        actions=Actions(actions),
        **{"num_envs": 1, "steps": 1000, "seed": np.random.SeedSequence(0), "threads": 1} | settings,
    )
    return rlframe.build(kind, config).build(context)


def snapshot(buffer):
    return deepcopy(buffer.state_dict())


def step(obs, reward=0.0, *, next_obs=None, action=0, terminated=False, truncated=False, env=0, **masks):
    """A transition of one env. A number stands for the observation [obs], which [obs + 1] follows."""
    if np.ndim(obs) == 0:
        obs, next_obs = np.float32([obs]), np.float32([obs + 1])
    fields = obs, action, reward, next_obs, terminated, truncated, env
    return rlframe.Transition(*(np.array([x]) for x in fields), **{key: np.array([x]) for key, x in masks.items()})


def batch(action, reward, discount, weight=None, mask=None, next_mask=None):
    """Rows that all go from the observation [0] to [1]."""
    size = len(reward)
    floats = (torch.tensor(x, dtype=torch.float32) for x in (reward, discount, weight or [1] * size))
    masks = (None if x is None else torch.tensor(x) for x in (mask, next_mask))
    return OffPolicyBatch(torch.zeros(size, 1), torch.ones(size, 1), torch.tensor(action), *floats, *masks)


def by_hand(config, actions=TWO):
    """An agent with linear networks that an update leaves as they are."""
    return made("agent", {"network": {"hidden": []}, "lr": 0} | config, actions=actions)


@torch.no_grad()
def set_outputs(network, at_0, at_1, per_action=None):
    """Make a linear network give these outputs at the observations [0] and [1], plus ``per_action`` × action."""
    weight, bias = network.parameters()
    bias.copy_(torch.tensor(at_0).flatten())
    weight[:, 0] = torch.tensor(at_1).flatten() - bias
    if per_action is not None:
        weight[:, 1] = per_action


def numbers(metrics):
    return {name: value.tolist() for name, value in metrics.items()}
