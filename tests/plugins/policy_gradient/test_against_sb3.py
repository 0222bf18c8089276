"""From the same weights and rollouts, the same advantages and the same new weights."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import TRPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.logger import Logger

from on_policy import CONTINUOUS, DISCRETE, OBSERVATIONS, make_agent, random_rollout, weights
from toy_envs import Spaces

ROWS = 48
PPO_OURS = {"name": "ppo", "epochs": 4, "batch_size": None, "lr": 1e-2, "entropy_weight": 0.01}
PPO_THEIRS = {"n_epochs": 4, "batch_size": ROWS, "learning_rate": 1e-2, "ent_coef": 0.01}
A2C_OURS = {"name": "a2c", "lr": 7e-4, "estimator": "monte_carlo", "entropy_weight": 0.01}
CASES = {
    "ppo": (PPO_OURS, PPO, PPO_THEIRS),
    # Stable-Baselines3 stops at one and a half times its target.
    "ppo with a KL limit": (PPO_OURS | {"max_kl": 0.003}, PPO, PPO_THEIRS | {"target_kl": 0.002}),
    "a2c": (A2C_OURS | {"optimizer": "rmsprop"}, A2C, {"ent_coef": 0.01}),
    "a2c with adam": (A2C_OURS | {"optimizer": "adam"}, A2C, {"ent_coef": 0.01, "use_rms_prop": False}),
    # Longer runs of conjugate gradient amplify float32's rounding.
    "trpo": ({"name": "trpo", "batch_size": None, "cg_steps": 4}, TRPO, {"batch_size": ROWS, "cg_max_steps": 4}),
}


def their_parameters(model):
    """In the order of our policy's and then our critic's."""
    policy = model.policy
    modules = policy.mlp_extractor.policy_net, policy.action_net, policy.mlp_extractor.value_net, policy.value_net
    spread = [policy.log_std] if hasattr(policy, "log_std") else []
    return [*spread, *(parameter for module in modules for parameter in module.parameters())]


@torch.no_grad()
def fill(model, steps):
    buffer, ended = model.rollout_buffer, np.zeros(1, bool)
    buffer.reset()
    for obs, action, reward, terminated in zip(steps.obs, steps.action, steps.reward, steps.terminated, strict=True):
        value, log_prob, _ = model.policy.evaluate_actions(torch.tensor(obs), torch.tensor(action))
        buffer.add(obs, action, reward, ended, value, log_prob)
        ended = terminated
    buffer.compute_returns_and_advantage(model.policy.predict_values(torch.tensor(steps.next_obs[-1])), ended)


@pytest.mark.parametrize("actions", [DISCRETE, CONTINUOUS, gym.spaces.MultiDiscrete([2, 3])], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_updates_agree(case, actions, monkeypatch):
    config, peer, options = CASES[case]
    if peer is TRPO and actions is CONTINUOUS:  # sb3-contrib averages a Gaussian's KL over its coordinates.
        config = config | {"max_kl": 2 * 0.01, "damping": 2 * 0.1}
    agent = make_agent(config | {"network": {"hidden": [8]}}, actions)
    env = Spaces(OBSERVATIONS, actions)
    model = peer("MlpPolicy", env, n_steps=ROWS, policy_kwargs={"net_arch": [8]}, device="cpu", seed=0, **options)
    model.set_logger(Logger(None, []))
    for theirs, ours in zip(
        their_parameters(model), [*agent.policy.parameters(), *agent.critic.parameters()], strict=True
    ):
        theirs.detach().copy_(ours.detach())

    for seed in range(2):
        steps, before = random_rollout(agent, ROWS, seed), weights(agent.policy, agent.critic)
        fill(model, steps)
        assert agent.prepare(steps).advantage == pytest.approx(model.rollout_buffer.advantages.ravel(), abs=1e-4)
        agent.improve(steps)
        with monkeypatch.context() as patch:
            patch.setattr(torch, "randn_like", torch.zeros_like)  # sb3-contrib starts conjugate gradient at noise.
            model.train()
        after = np.concatenate([parameter.detach().numpy().ravel() for parameter in their_parameters(model)])
        assert np.abs(after - before).max() > 5e-4
        assert weights(agent.policy, agent.critic) == pytest.approx(after, abs=1e-5)
