# Swings the pendulum up and holds it. Small networks are enough here.
env: Pendulum-v1
agent:
  name: td3
  gamma: 0.98
  network: {hidden: [64, 64]}
  lr: {start: 3e-3, end: 0}
  batch_size: 128
steps: 12_000
