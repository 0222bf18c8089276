# The usual settings for MuJoCo tasks. It takes hours on a CPU. Needs the mujoco extra.
env: HalfCheetah-v5
agent:
  name: td3
  network: {hidden: [256, 256]}
  lr: 3e-4
  tau: 0.01 # The targets move at every second update, so this keeps the pace of SAC's.
  warmup_steps: 10_000
steps: 1_000_000
