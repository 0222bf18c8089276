# The search teaches a network, which then balances the pole without it.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: alphazero
  simulations: 8
  parallel: 2
  exploration: 0.5
  capacity: 6000
  lr: {start: 2e-3, end: 0}
  network: {activation: tanh}
  normalize_obs: true
steps: 32_000
