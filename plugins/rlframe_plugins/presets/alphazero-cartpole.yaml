# The search teaches a network, which then balances the pole without it.
env: {id: CartPole-v1, num_envs: 8}
agent:
  name: alphazero
  simulations: 16
  normalize_obs: true
steps: 15_000
