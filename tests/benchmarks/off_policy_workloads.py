"""Off-policy workloads."""

from workloads import Workload


def sac(env, width, steps, target):
    agent = {"name": "sac", "lr": 3e-4, "warmup_steps": 100, "network": {"hidden": [width, width]}}
    peer = {"learning_starts": 100, "batch_size": 256, "policy_kwargs": {"net_arch": [width, width]}}
    return Workload(env, 1, agent, "SAC", peer, warmup=150, steps=steps, target=target)


WORKLOADS = {
    "sac-pendulum": sac("Pendulum-v1", 64, steps=300, target=2),
    "sac-halfcheetah": sac("HalfCheetah-v5", 256, steps=150, target=2),
}
