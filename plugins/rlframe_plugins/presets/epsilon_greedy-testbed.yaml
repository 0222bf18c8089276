# The ten-armed testbed: 2,000 problems of 1,000 pulls, each with a learner of its own.
env:
  id: rlframe/Testbed-v0
  vector: native
  num_envs: 2000
  kwargs: {problems: "${env.num_envs}"}
agent: {name: epsilon_greedy, epsilon: 0.1, independent: true}
steps: 2_000_000
eval: {every: 0, episodes: 1000}
