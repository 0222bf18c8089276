# Swings the tip above the bar in about 80 steps.
env: {id: Acrobot-v1, num_envs: 4}
agent:
  name: dqn
  lr: {start: 1e-3, end: 0}
  batch_size: 128
  train_every: 2
  buffer: {capacity: 50_000}
  epsilon: {start: 1, end: 0.1, fraction: 0.12}
steps: 100_000
