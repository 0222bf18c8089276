# Balances the pole for all 500 steps. A fall is a rare, large error, which the Huber loss would play down.
env: CartPole-v1
agent:
  name: dqn
  gamma: 0.995
  lr: {start: 2e-3, end: 0}
  network: {hidden: [64, 64]}
  normalize_obs: true
  buffer: {n_step: 10}
  loss: squared
steps: 30_000
