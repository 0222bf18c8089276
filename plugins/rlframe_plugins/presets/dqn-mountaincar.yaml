# Reaches the flag in about 100 steps. Velocity is far smaller than position, hence normalize_obs.
# Without layer_norm, some seeds never find the flag.
env: MountainCar-v0
agent:
  name: dqn
  network: {hidden: [64, 64], layer_norm: true}
  lr: {start: 3e-3, end: 0}
  normalize_obs: true
  buffer: {capacity: 20_000, n_step: 4}
  epsilon: {start: 0.1, end: 0.01}
steps: 80_000
