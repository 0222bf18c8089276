from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import rlframe
from planning import built
from rlframe_plugins.planning.alphazero import sample_by_visits

maze = partial(gymnasium.make, "rlframe/DynaMaze-v0", rows=["S.#G", ".#..", "...."], max_episode_steps=30)


def test_the_loss_is_cross_entropy_to_the_visits_plus_the_values_error():
    agent = built({"name": "alphazero", "value_weight": 3}, "CartPole-v1")
    obs, shares, target = torch.tensor([[0.1, 5, -3, 2], [1, 0, 4, -2]]), torch.tensor([[0.75, 0.25], [0, 1]]), [1, -2]
    output = agent.policy.network(obs).detach().numpy()
    metrics = agent.update(obs, shares, torch.tensor(target, dtype=torch.float32), None)
    assert metrics["policy_loss"].item() == pytest.approx(-(shares.numpy() * log_softmax(output[:, :2], 1)).sum() / 2)
    assert metrics["value_loss"].item() == pytest.approx(np.square(output[:, 2] - target).mean())


@pytest.mark.parametrize(("temperature", "shares"), [(1, [0.25, 0, 0.75]), (0.5, [0.1, 0, 0.9])])
def test_it_explores_in_proportion_to_a_power_of_the_visits(temperature, shares):
    taken = sample_by_visits(np.tile([1, 0, 3], (10_000, 1)), temperature, np.random.default_rng(0))
    assert np.bincount(taken) / 10_000 == pytest.approx(shares, abs=0.015)


def test_its_network_alone_takes_the_shortest_way_through_a_maze(tmp_path):
    agent = {"name": "alphazero", "gamma": 0.8, "gradient_steps": 16, "lr": 5e-3, "network": {"hidden": [32]}}
    config = {"agent": agent, "env": {"num_envs": 8}, "steps": 2000, "out": str(tmp_path)}
    run = rlframe.train(config, env=maze, progress=False)
    assert set(run.evaluation.lengths) == {7}
    assert not hasattr(rlframe.load_policy(run).agent, "model")


def test_with_search_even_an_untrained_policy_finds_the_way(tmp_path):
    agent = {"name": "alphazero", "gamma": 0.8, "acts_with_search": True, "simulations": 500}
    agent |= {"rollout_steps": 1, "gradient_steps": 1, "lr": 0}
    config = {"agent": agent, "steps": 1, "eval": {"episodes": 1}, "out": str(tmp_path)}
    assert rlframe.train(config, env=partial(maze, rows=["S.#", "#.G"]), progress=False).evaluation.lengths == [3]


def test_an_estimator_of_whole_episodes_is_refused():
    with pytest.raises(rlframe.InputError, match="estimator: needs whole episodes"):
        rlframe.build("agent", {"name": "alphazero", "estimator": "episode_return"})
