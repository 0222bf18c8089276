# Runs upright. The entropy bonus keeps the noise from dying out early. Needs the mujoco extra.
env: {id: HalfCheetah-v5, num_envs: 16}
agent:
  name: ppo
  gamma: 0.98
  estimator: {name: gae, lam: 0.92}
  network: {hidden: [128, 128], activation: relu}
  rollout_steps: 128
  batch_size: 256
  lr: {start: 3e-4, end: 0}
  log_std: -1
  entropy_weight: 0.002
steps: 1_000_000
