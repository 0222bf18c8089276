"""Sizes far from the usual ones. Here the target is only to be no slower than Stable-Baselines3."""

from dataclasses import replace

import off_policy_workloads as off
import on_policy_workloads as on

DQN = {"ours": off.DQN, "theirs": off.PEER_DQN}
NATURE = {"name": "cnn"}


def wide(workload, width):
    agent = workload.agent | {"network": {"hidden": [width, width]}}
    peer = workload.peer_options | {"policy_kwargs": {"net_arch": [width, width]}}
    return replace(workload, agent=agent, peer_options=peer)


def many(workload):
    """An update for each step of all 256 envs, as is usual with so many."""
    agent = workload.agent | {"train_every": 256, "warmup_steps": 512}
    peer = workload.peer_options | {"train_freq": 1, "learning_starts": 512}
    return replace(workload, num_envs=256, agent=agent, peer_options=peer, warmup=2048, steps=8192)


def seeing(workload, policy, network):
    """On images. On-policy agents share the convolutions between policy and critic, as the peer's do."""
    agent, peer = workload.agent | {"network": network}, dict(workload.peer_options)
    if "rollout_steps" in agent:
        agent["shared_network"] = True
        peer["policy_kwargs"] = {"net_arch": network.get("hidden", [])}
    else:
        agent |= {"buffer": {"capacity": 5000}}
        peer |= {"buffer_size": 5000, "policy_kwargs": {"net_arch": network.get("hidden", [])}}
    return replace(workload, agent=agent, peer_options=peer, peer_policy=policy)


def ppo(env, num_envs=8, rollout_steps=128, batch_size=256, rollouts=4):
    return on.ppo(env, num_envs, rollout_steps, batch_size, epochs=4, rollouts=rollouts, target=1)


def a2c(env, num_envs=8, rollouts=32):
    return replace(on.one_step_a_rollout("a2c", num_envs, 5, rollouts, optimizer="rmsprop"), env=env)


def trpo(num_envs, rollout_steps):
    return on.workload("Pendulum-v1", num_envs, {"name": "trpo", "rollout_steps": rollout_steps}, "TRPO", {}, 1, 1)


def dqn(env, width=64, batch_size=64, steps=1000):
    return off.workload("dqn", env, width, batch_size, steps, 1, **DQN)


def control(name, env="Pendulum-v1", width=64, batch_size=256, steps=100):
    return replace(off.workload(name, env, width, batch_size, steps, 1), warmup=100 + min(steps, 20))


CAMERA = {"name": "auto", "hidden": [64, 64]}
SIZES = {
    "ppo-1-env": ppo("CartPole-v1", 1, 1024, rollouts=2),
    "a2c-1-env": a2c("CartPole-v1", 1, 128),
    "trpo-1-env": trpo(1, 1024),
    "ppo-256-envs": ppo("CartPole-v1", 256, 32, 2048, rollouts=2),
    "a2c-256-envs": a2c("CartPole-v1", 256, 16),
    "trpo-256-envs": trpo(256, 16),
    "dqn-256-envs": many(dqn("CartPole-v1")),
    "sac-256-envs": many(control("sac")),
    "ppo-32-units": wide(ppo("CartPole-v1"), 32),
    "dqn-32-units": dqn("CartPole-v1", 32),
    "ddpg-32-units": control("ddpg", width=32),
    "sac-32-units": control("sac", width=32),
    "ppo-1024-units": wide(ppo("CartPole-v1", rollouts=1), 1024),
    "a2c-1024-units": wide(a2c("CartPole-v1", rollouts=16), 1024),
    "trpo-1024-units": wide(trpo(2, 128), 1024),
    "dqn-1024-units": dqn("CartPole-v1", 1024, steps=200),
    "ddpg-1024-units": control("ddpg", width=1024, steps=10),
    "td3-1024-units": control("td3", width=1024, steps=10),
    "sac-1024-units": control("sac", width=1024, steps=10),
    "ppo-cnn": seeing(ppo("PixelsDiscrete-v0", 8, 32, rollouts=1), "CnnPolicy", NATURE),
    "a2c-cnn": seeing(a2c("PixelsDiscrete-v0", rollouts=8), "CnnPolicy", NATURE),
    "dqn-cnn": seeing(dqn("PixelsDiscrete-v0", batch_size=32, steps=100), "CnnPolicy", NATURE),
    "ppo-dict": replace(ppo("FieldsDiscrete-v0"), peer_policy="MultiInputPolicy"),
    "dqn-dict": replace(dqn("FieldsDiscrete-v0"), peer_policy="MultiInputPolicy"),
    "sac-dict": replace(control("sac", "FieldsContinuous-v0"), peer_policy="MultiInputPolicy"),
    "dqn-dict-cnn": seeing(dqn("CameraDiscrete-v0", batch_size=32, steps=100), "MultiInputPolicy", CAMERA),
    "sac-dict-cnn": seeing(control("sac", "CameraContinuous-v0", 64, 32, 5), "MultiInputPolicy", CAMERA),
}
WORKLOADS = {name: replace(workload, target=1, with_sbx=False) for name, workload in SIZES.items()}
