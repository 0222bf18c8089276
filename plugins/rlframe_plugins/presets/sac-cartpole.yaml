# Discrete SAC balances the pole for all 500 steps.
env: CartPole-v1
agent:
  name: sac
  network: {hidden: [64, 64]}
  lr: {start: 2e-3, end: 0}
  batch_size: 64
  train_every: 4
  tau: 0.02
  buffer: {n_step: 3}
steps: 50_000
