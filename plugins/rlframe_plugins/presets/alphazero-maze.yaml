# The search teaches a network, which then finds its way through the maze without it.
env: {id: rlframe/DynaMaze-v0, num_envs: 8, max_episode_steps: 200}
agent:
  name: alphazero
  gamma: 0.9
steps: 10_000
