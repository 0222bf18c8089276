# Swings the tip above the bar in about 80 steps.
env: {id: Acrobot-v1, num_envs: 16}
agent:
  name: ppo
  rollout_steps: 128
  batch_size: 256
  lr: {start: 1e-3, end: 0}
steps: 150_000
