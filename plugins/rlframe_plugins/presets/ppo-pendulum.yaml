# Swings the pendulum up and holds it.
env: {id: Pendulum-v1, num_envs: 4}
agent: {name: ppo, gamma: 0.9, rollout_steps: 512, lr: 1e-3}
steps: 100_000
