# Swings the pendulum up and holds it.
env: {id: Pendulum-v1, num_envs: 2}
agent: {name: trpo, gamma: 0.9, rollout_steps: 512}
steps: 100_000
