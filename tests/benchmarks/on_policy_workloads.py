"""On-policy workloads. The peers normalise neither observations nor rewards, so that is off here too.

The peers have no REINFORCE, VPG, online actor-critic or A3C. Those are set against Stable-Baselines3's
A2C, with the same networks, rollouts and number of gradient steps.
"""

from workloads import Workload

LIKE_A2C = {"a2c": {"optimizer": "rmsprop"}, "a3c": {"optimizer": "rmsprop"}, "vpg": {"epochs": 1, "batch_size": None}}


def workload(env, num_envs, agent, peer_class, peer, rollouts, target):
    agent = agent | {"normalize_obs": False, "normalize_reward": False}
    rollout = num_envs * agent["rollout_steps"]
    first_update = 2 if agent["name"] == "reinforce" else 1  # It waits for the end of an episode.
    warmup, peer = rollout * max(rollouts // 8, first_update), peer | {"n_steps": agent["rollout_steps"]}
    return Workload(env, num_envs, agent, peer_class, peer, warmup=warmup, steps=rollouts * rollout, target=target)


def ppo(env, num_envs, rollout_steps, batch_size, epochs, rollouts, target):
    agent = {"name": "ppo", "rollout_steps": rollout_steps, "batch_size": batch_size, "epochs": epochs}
    return workload(env, num_envs, agent, "PPO", {"batch_size": batch_size, "n_epochs": epochs}, rollouts, target)


def one_step_a_rollout(name, num_envs, rollout_steps, rollouts, target=2):
    agent = {"name": name, "rollout_steps": rollout_steps, **LIKE_A2C.get(name, {})}
    return workload("CartPole-v1", num_envs, agent, "A2C", {}, rollouts, target)


WORKLOADS = {
    "ppo-cartpole": ppo("CartPole-v1", 8, 128, batch_size=256, epochs=4, rollouts=16, target=3),
    "ppo-halfcheetah": ppo("HalfCheetah-v5", 1, 2048, batch_size=64, epochs=10, rollouts=1, target=4),
    "a2c-cartpole": one_step_a_rollout("a2c", 8, 5, rollouts=128, target=4),
    "trpo-pendulum": workload("Pendulum-v1", 2, {"name": "trpo", "rollout_steps": 1024}, "TRPO", {}, 2, target=3),
    "reinforce-cartpole": one_step_a_rollout("reinforce", 1, 512, rollouts=4),
    "vpg-cartpole": one_step_a_rollout("vpg", 1, 512, rollouts=4),
    "actor-critic-cartpole": one_step_a_rollout("actor_critic", 1, 1, rollouts=256),
    "a3c-cartpole": one_step_a_rollout("a3c", 8, 5, rollouts=128),
}
