# Balances the pole for all 1,000 steps. Needs the mujoco extra.
env: InvertedPendulum-v5
agent: {name: reinforce, log_std: -1}
steps: 100_000
