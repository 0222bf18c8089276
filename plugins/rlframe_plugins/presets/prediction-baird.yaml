# Baird's counterexample: off-policy TD on linear features diverges, though it could represent the true values.
env: rlframe/Baird-v0
agent:
  name: prediction
  estimator: td
  policy: [1]
  behaviour: [[0.8571428571428571, 0.14285714285714285]]
  lr: 0.01
  features:
    name: matrix
    rows:
      - [2, 0, 0, 0, 0, 0, 0, 1]
      - [0, 2, 0, 0, 0, 0, 0, 1]
      - [0, 0, 2, 0, 0, 0, 0, 1]
      - [0, 0, 0, 2, 0, 0, 0, 1]
      - [0, 0, 0, 0, 2, 0, 0, 1]
      - [0, 0, 0, 0, 0, 2, 0, 1]
      - [0, 0, 0, 0, 0, 0, 1, 2]
  initial_weights: [1, 1, 1, 1, 1, 1, 10, 1]
steps: 1000
log_every: 10
eval: {episodes: 0}
