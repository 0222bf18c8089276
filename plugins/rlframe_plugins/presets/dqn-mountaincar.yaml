# Reaches the flag in about 100 steps. Velocity is far smaller than position, hence normalize_obs.
env: MountainCar-v0
agent:
  name: dqn
  gamma: 0.98
  lr: {start: 4e-3, end: 0}
  normalize_obs: true
  batch_size: 128
  buffer: {capacity: 10_000}
  train_every: 16
  gradient_steps: 8
  target_every: 600
  epsilon: {start: 1, end: 0.07, fraction: 0.2}
steps: 120_000
