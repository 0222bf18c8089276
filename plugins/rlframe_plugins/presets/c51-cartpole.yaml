# Balances the pole for all 500 steps. Discounted returns lie between 0 and 100.
env: CartPole-v1
agent:
  name: c51
  v_min: 0
  lr: {start: 2e-3, end: 0}
  buffer: {n_step: 3}
steps: 50_000
