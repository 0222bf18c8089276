# Balances the pole for all 500 steps. A fall is a rare, large error, which the Huber loss would play down.
env: CartPole-v1
agent:
  name: dqn
  loss: squared
  lr: {start: 1e-3, end: 0}
  buffer: {n_step: 3}
steps: 50_000
