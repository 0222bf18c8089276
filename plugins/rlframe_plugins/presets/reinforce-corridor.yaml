# From going right one time in twenty to the best coin, 0.59, whose return is -11.66.
env: rlframe/ShortCorridor-v0
agent:
  name: reinforce
  gamma: 1
  network: {hidden: []}
  initial_odds: [95, 5]
  rollout_steps: 200
  lr: {start: 0.03, end: 0}
steps: 40_000
eval: {episodes: 0}  # No deterministic policy reaches the goal.
