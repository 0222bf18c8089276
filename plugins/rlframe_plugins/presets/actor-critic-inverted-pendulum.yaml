# Balances the pole for all 1,000 steps. Needs the mujoco extra.
env: {id: InvertedPendulum-v5, num_envs: 8}
agent:
  name: actor_critic
  log_std: -1
  lr: {start: 1e-3, end: 0}
steps: 100_000
