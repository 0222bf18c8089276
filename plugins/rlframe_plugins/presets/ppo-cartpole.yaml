# Balances the pole for all 500 steps within seconds. With a shorter horizon, some seeds let the cart drift away.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: ppo
  gamma: 0.99
  estimator: {name: gae, lam: 0.95}
  rollout_steps: 32
  batch_size: 256
  epochs: 10
  lr: {start: 3e-3, end: 0}
  clip: {start: 0.2, end: 0}
steps: 100_000
