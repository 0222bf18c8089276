# Swings the pendulum up and holds it. With targets as slow as the default, many seeds lose it again in so short a run.
env: Pendulum-v1
agent:
  name: td3
  gamma: 0.98
  network: {hidden: [64, 64]}
  lr: {start: 3e-3, end: 0}
  batch_size: 128
  tau: 0.02
steps: 12_000
