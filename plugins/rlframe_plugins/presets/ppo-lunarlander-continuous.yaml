# Lands between the flags. Needs the box2d extra.
env: {id: LunarLanderContinuous-v3, num_envs: 16}
agent:
  name: ppo
  gamma: 0.999
  estimator: {name: gae, lam: 0.97}
  rollout_steps: 128
  batch_size: 256
  lr: {start: 2e-3, end: 0}
  log_std: -0.7
steps: 400_000
