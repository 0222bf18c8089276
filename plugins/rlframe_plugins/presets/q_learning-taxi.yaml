# Finds the best policy for the taxi, from 256 copies of the env's exact model.
env:
  id: rlframe/Model-v0
  kwargs: {env: Taxi-v4}
  vector: native
  num_envs: 256
agent: q_learning
steps: 1_000_000
log_every: 10_000
eval: {episodes: 1000}
