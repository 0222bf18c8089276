"""Off-policy workloads."""

from dataclasses import replace

from workloads import ALSO_COMPILED, Workload


def workload(name, env, width, batch_size, steps, target, ours=(), theirs=()):
    """One update a step at the same learning rate, unless ``ours`` and ``theirs`` say otherwise."""
    agent = {"name": name, "lr": 3e-4, "warmup_steps": 100, "batch_size": batch_size, **dict(ours)}
    agent["network"] = {"hidden": [width, width]}
    peer = {"learning_rate": 3e-4, "learning_starts": 100, "batch_size": batch_size, **dict(theirs)}
    peer["policy_kwargs"] = {"net_arch": [width, width]}
    return Workload(env, 1, agent, name.upper(), peer, warmup=200, steps=steps, target=target)


# ε is small from the start, so that nearly every action comes from the network.
DQN = {"train_every": 4, "target_every": 1000, "epsilon": 0.05}
PEER_DQN = {"train_freq": 4, "target_update_interval": 1000, "exploration_initial_eps": 0.05}

WORKLOADS = {
    "dqn-cartpole": workload("dqn", "CartPole-v1", 64, 64, steps=2000, target=4, ours=DQN, theirs=PEER_DQN),
    "sac-pendulum": workload("sac", "Pendulum-v1", 64, 256, steps=200, target=2),
    "sac-halfcheetah": workload("sac", "HalfCheetah-v5", 256, 256, steps=100, target=2),
    "td3-halfcheetah": workload("td3", "HalfCheetah-v5", 256, 256, steps=200, target=2),
}
WORKLOADS["dqn-cartpole"] = replace(WORKLOADS["dqn-cartpole"], vectors=ALSO_COMPILED)
WORKLOADS["sac-pendulum-long"] = replace(
    WORKLOADS["sac-pendulum"], warmup=500, steps=3000, peers=("rltools", "rejax"), vectors=ALSO_COMPILED
)
