# Swings the tip above the bar in under 100 steps.
env: {id: Acrobot-v1, num_envs: 4}
agent:
  name: dqn
  lr: {start: 2e-3, end: 0}
  network: {hidden: [64, 64]}
  buffer: {n_step: 3}
  epsilon: {start: 1, end: 0.05, fraction: 0.12}
steps: 50_000
