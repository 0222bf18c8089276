# Balances the pole for all 500 steps.
env: CartPole-v1
agent:
  name: dqn
  lr: {start: 2.3e-3, end: 0}
  train_every: 256
  gradient_steps: 128
  target_every: 256
  epsilon: {start: 1, end: 0.04, fraction: 0.16}
steps: 50_000
