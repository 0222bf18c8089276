# Balances the pole for all 500 steps within seconds.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: ppo
  gamma: 0.98
  estimator: {name: gae, lam: 0.8}
  rollout_steps: 32
  batch_size: 256
  epochs: 20
  lr: {start: 1e-3, end: 0}
  clip: {start: 0.2, end: 0}
steps: 100_000
