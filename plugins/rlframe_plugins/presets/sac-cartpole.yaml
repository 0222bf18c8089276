# Discrete SAC balances the pole for all 500 steps.
env: {id: CartPole-v1, num_envs: 4}
agent:
  name: sac
  gamma: 0.995
  lr: {start: 2e-3, end: 0}
  network: {hidden: [64, 64]}
  normalize_obs: true
  buffer: {n_step: 10}
  batch_size: 64
  train_every: 4
  tau: 0.02
steps: 30_000
