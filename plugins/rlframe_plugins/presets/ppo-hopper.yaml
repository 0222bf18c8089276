# Hops forward. With a gamma of 0.995 it learns to stand still instead. Needs the mujoco extra.
env: {id: Hopper-v5, num_envs: 4}
agent:
  name: ppo
  rollout_steps: 512
  lr: {start: 3e-4, end: 0}
steps: 1_000_000
