# Drives up the mountain. Values start at 0, above the truth, and that is exploration enough.
env: MountainCar-v0
agent:
  name: linear_sarsa
  features: {name: tiles, tilings: 8, tiles: 8}
  gamma: 1
  lam: 0.9
  lr: {start: 0.5, end: 0.05}
  epsilon: 0
steps: 100_000
