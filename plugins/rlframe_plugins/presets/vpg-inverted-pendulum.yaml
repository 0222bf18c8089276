# Balances the pole for all 1,000 steps. Needs the mujoco extra.
env: InvertedPendulum-v5
agent: {name: vpg, log_std: -1}
steps: 50_000
