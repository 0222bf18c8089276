# Balances the pole for all 1,000 steps. Needs the mujoco extra.
env: {id: InvertedPendulum-v5, num_envs: 8}
agent: {name: a2c, rollout_steps: 8, log_std: -1}
steps: 100_000
