# Lands between the flags. Needs the box2d extra.
env: {id: LunarLanderContinuous-v3, num_envs: 16}
agent:
  name: ppo
  gamma: 0.995
  estimator: {name: gae, lam: 0.97}
  rollout_steps: 128
  batch_size: 256
  epochs: 8
  lr: {start: 1e-3, end: 0}
  log_std: -1
steps: 600_000
