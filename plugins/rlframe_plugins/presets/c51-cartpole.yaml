# Balances the pole for all 500 steps. Discounted returns lie between 0 and 200.
env: {id: CartPole-v1, num_envs: 4}
agent:
  name: c51
  gamma: 0.995
  lr: {start: 2e-3, end: 0}
  network: {hidden: [64, 64]}
  normalize_obs: true
  buffer: {n_step: 10}
  v_min: 0
  v_max: 200
steps: 30_000
