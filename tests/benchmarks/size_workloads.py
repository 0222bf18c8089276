"""Every deep agent at sizes far from the usual ones. Here the target is only to be no slower than Stable-Baselines3."""

from dataclasses import dataclass, replace

import off_policy_workloads as off
import on_policy_workloads as on


@dataclass(frozen=True)
class Size:
    envs: int | None = None
    """None is the agent's usual number."""
    width: int = 64
    observations: str | None = None
    """Of a synthetic env. None is CartPole or Pendulum."""
    capacity: int = 1_000_000

    @property
    def images(self):
        return self.observations in ("Pixels", "Camera")

    @property
    def heavy(self):
        return self.images or self.width > 256

    def env(self, actions):
        classic = {"Discrete": "CartPole-v1", "Continuous": "Pendulum-v1"}
        return f"{self.observations}{actions}-v0" if self.observations else classic[actions]


SIZES = {
    "1-env": Size(envs=1),
    "256-envs": Size(envs=256),
    "32-units": Size(width=32),
    "1024-units": Size(width=1024),
    "cnn": Size(observations="Pixels", capacity=5000),
    "dict": Size(observations="Fields"),
    "dict-cnn": Size(observations="Camera", capacity=5000),
}


def sized(workload, size, hidden, **policy):
    agent = workload.agent | {"network": {"name": "cnn" if size.observations == "Pixels" else "auto", "hidden": hidden}}
    peer = workload.peer_options | {"policy_kwargs": {"net_arch": hidden, **policy}}
    kind = {None: "MlpPolicy", "Pixels": "CnnPolicy"}.get(size.observations, "MultiInputPolicy")
    return replace(
        workload, agent=agent, peer_options=peer, peer_policy=kind, target=1, peers=("sb3",), vectors=(None,)
    )


def on_policy(name, size):
    """On images, policy and critic share their convolutions, on both sides, wherever one loss trains both."""
    envs = size.envs or {"trpo": 2, "reinforce": 1, "vpg": 1, "actor_critic": 1}.get(name, 8)
    steps = 16_384 if envs == 256 else 256 if size.heavy else 2048
    if name == "ppo":
        rollout, batch_size = (8192, 2048) if envs == 256 else (min(steps, 1024), 256)
        workload = on.ppo(size.env("Discrete"), envs, rollout // envs, batch_size, 4, steps // rollout, target=1)
    elif name == "trpo":
        steps //= 4 if size.images or envs == 256 else 1
        batch = {"batch_size": min(steps, 128)}
        agent = {"name": name, "rollout_steps": steps // envs, **batch}
        workload = on.workload(size.env("Continuous"), envs, agent, "TRPO", batch, rollouts=1, target=1)
    else:
        length = {"actor_critic": 1, "a2c": 5, "a3c": 5}.get(name, 32 if envs == 256 else 200)
        rollouts = min(max(steps // (envs * length), 4), 16 if size.heavy else 256)
        workload = replace(on.one_step_a_rollout(name, envs, length, rollouts), env=size.env("Discrete"))
    if not size.images:
        return sized(workload, size, [size.width] * 2)
    shared = name not in ("trpo", "vpg")
    workload = replace(workload, agent=workload.agent | {"shared_network": shared and name != "reinforce"})
    return sized(workload, size, [], share_features_extractor=shared)


def off_policy(name, size):
    """``c51`` is set against sb3-contrib's QR-DQN with as many quantiles as it has atoms."""
    if name in ("dqn", "c51"):
        batch_size, steps = 32 if size.images else 64, 100 if size.heavy else 1000
        workload = off.workload(name, size.env("Discrete"), size.width, batch_size, steps, 1, off.DQN, off.PEER_DQN)
    else:
        batch_size, steps = 32 if size.images else 256, 10 if size.heavy else 100
        workload = off.workload(name, size.env("Continuous"), size.width, batch_size, steps, 1)
    agent = workload.agent | {"buffer": {"capacity": size.capacity}}
    peer = workload.peer_options | {"buffer_size": size.capacity}
    workload = replace(workload, agent=agent, peer_options=peer, warmup=100 + min(steps, 20))
    if size.envs == 256:  # An update for each step of all the envs, as is usual with so many.
        agent, peer = (
            agent | {"train_every": 256, "warmup_steps": 512},
            peer | {"train_freq": 1, "learning_starts": 512},
        )
        workload = replace(workload, num_envs=256, agent=agent, peer_options=peer, warmup=2048, steps=8192)
    if name == "c51":
        workload = replace(workload, agent=workload.agent | {"v_min": 0, "v_max": 100}, peer_class="QRDQN")
    return sized(workload, size, [size.width] * 2, **({"n_quantiles": 51} if name == "c51" else {}))


WORKLOADS = {
    f"{name.replace('_', '-')}-{label}": build(name, size)
    for build, names, sizes in [
        (on_policy, ["ppo", "a2c", "trpo", "reinforce", "vpg", "actor_critic", "a3c"], SIZES),
        (off_policy, ["dqn", "c51", "ddpg", "td3", "sac"], SIZES | {"10x-buffer": Size(capacity=10_000_000)}),
    ]
    for name in names
    for label, size in sizes.items()
}
