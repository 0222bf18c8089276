"""On-policy workloads. The peers normalise neither observations nor rewards, so that is off here too."""

from workloads import Workload


def ppo(env, num_envs, rollout_steps, batch_size, epochs, rollouts, target):
    agent = {"name": "ppo", "rollout_steps": rollout_steps, "batch_size": batch_size, "epochs": epochs}
    agent |= {"normalize_obs": False, "normalize_reward": False}
    peer = {"n_steps": rollout_steps, "batch_size": batch_size, "n_epochs": epochs}
    rollout = num_envs * rollout_steps
    return Workload(env, num_envs, agent, "PPO", peer, warmup=rollout, steps=rollouts * rollout, target=target)


WORKLOADS = {
    "ppo-cartpole": ppo("CartPole-v1", 8, 128, batch_size=256, epochs=4, rollouts=16, target=3),
    "ppo-halfcheetah": ppo("HalfCheetah-v5", 1, 2048, batch_size=64, epochs=10, rollouts=1, target=4),
}
