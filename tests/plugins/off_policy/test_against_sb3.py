"""From the same weights, batches and noise, the replayed updates are Stable-Baselines3's."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

import rlframe
from replaying import made

SIZE, UPDATES = 16, 6


def pair(name, env_id, ours=(), **theirs):
    env = gym.make(env_id)
    agent = {"name": name, "lr": 1e-2, "gamma": 0.9, "tau": 0.1, "network": {"hidden": [8, 8]}, **dict(ours)}
    theirs |= {"learning_rate": 1e-2, "gamma": 0.9, "tau": 0.1, "policy_kwargs": {"net_arch": [8, 8]}}
    peer = getattr(sb3, name.upper())("MlpPolicy", env, buffer_size=1, seed=0, device="cpu", **theirs)
    peer.set_logger(Logger(None, []))
    return made("agent", agent, env.observation_space, env.action_space), peer


def assert_same_updates(agent, peer, modules):
    """``modules()`` pairs each of our networks with the peer's parameters, in our order."""
    for module, parameters in modules():
        for own, theirs in zip(module.parameters(), parameters, strict=True):
            own.detach().copy_(theirs.detach())
    before, rng = (
        [[own.detach().clone() for own in module.parameters()] for module, _ in modules()],
        np.random.default_rng(0),
    )
    for _ in range(UPDATES):
        obs, next_obs = rng.standard_normal((2, SIZE, agent.context.observations.size), np.float32)
        action, reward = agent.context.actions.random(rng, SIZE), 3 * rng.standard_normal(SIZE, np.float32)
        done = (rng.random(SIZE) < 0.3).astype(np.float32)
        ours = rlframe.Sample(obs, action, reward, next_obs, 0.9 * (1 - done), np.ones(SIZE), np.arange(SIZE))
        theirs = ReplayBufferSamples(*(torch.tensor(x).view(SIZE, -1) for x in (obs, action, next_obs, done, reward)))
        agent.buffer.sample, peer.replay_buffer.sample = lambda *_, s=ours: s, lambda *_, s=theirs, **__: s
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(agent.executor.generator.get_state())
            peer.train(gradient_steps=1, batch_size=SIZE)
        agent.learn()
    assert set(agent.executor.choices["update"].values()) == {"replay"}
    for (module, parameters), start in zip(modules(), before, strict=True):
        torch.testing.assert_close(list(module.parameters()), list(parameters), atol=1e-5, rtol=0)
        assert max((own - old).abs().max() for own, old in zip(module.parameters(), start, strict=True)) > 1e-3


@pytest.mark.parametrize("max_norm", [10, 0.3])
def test_dqn(max_norm):
    agent, peer = pair("dqn", "CartPole-v1", {"max_grad_norm": max_norm}, max_grad_norm=max_norm)
    agent.target_q.load_state_dict(dict(zip(agent.target_q.state_dict(), peer.q_net_target.parameters(), strict=True)))
    assert_same_updates(agent, peer, lambda: [(agent.policy, peer.q_net.parameters())])


def test_ddpg():
    agent, peer = pair("ddpg", "Pendulum-v1")
    ours = agent.policy, agent.target_policy, agent.critic, agent.target_critic
    theirs = peer.actor, peer.actor_target, peer.critic, peer.critic_target
    assert_same_updates(agent, peer, lambda: zip(ours, (net.parameters() for net in theirs), strict=True))


@pytest.mark.parametrize("delay", [1, 2, 3])
def test_td3(delay):
    agent, peer = pair("td3", "Pendulum-v1", {"policy_delay": delay}, policy_delay=delay)
    ours = agent.policy, agent.target_policy, agent.critics, agent.target_critics
    theirs = peer.actor, peer.actor_target, peer.critic, peer.critic_target
    assert_same_updates(agent, peer, lambda: zip(ours, (net.parameters() for net in theirs), strict=True))


def test_sac(monkeypatch):
    agent, peer = pair("sac", "Pendulum-v1")
    actor, drawn = peer.actor, []

    def in_our_order(shape, **_):
        """The peer draws for obs first and for next_obs second."""
        drawn[:] = drawn or [torch.randn(shape), torch.randn(shape)]
        return drawn.pop()

    def modules():
        head = [torch.cat(both) for both in zip(actor.mu.parameters(), actor.log_std.parameters(), strict=True)]
        yield agent.policy, [*actor.latent_pi.parameters(), *head]
        yield agent.critics, peer.critic.parameters()
        yield agent.target_critics, peer.critic_target.parameters()

    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", in_our_order)
    actor.action_dist.epsilon = 0  # The peer's guard against log 0 is a bias, not rounding.
    assert_same_updates(agent, peer, modules)
    assert agent.log_alpha.item() == pytest.approx(peer.log_ent_coef.item(), abs=1e-6)
