# Reaches the flag in about 100 steps. Velocity is far smaller than position, hence normalize_obs.
env: MountainCar-v0
agent:
  name: dqn
  network: {hidden: [64, 64]}
  lr: {start: 4e-3, end: 0}
  normalize_obs: true
  epsilon: {start: 0.1, end: 0.01, fraction: 0.5}
steps: 120_000
