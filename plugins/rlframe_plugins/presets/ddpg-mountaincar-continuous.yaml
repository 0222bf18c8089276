# Reaches the flag. Noise that drifts rocks the car up the hill, where fresh noise at each step would cancel out.
env: {id: MountainCarContinuous-v0, num_envs: 4}
agent:
  name: ddpg
  network: {hidden: [64, 64]}
  lr: {start: 1e-3, end: 0}
  normalize_obs: true
  buffer: {n_step: 5}
  batch_size: 128
  train_every: 4
  tau: 0.02
  noise: ornstein_uhlenbeck
  noise_std: 0.5
  noise_decay: 0.05
steps: 40_000
