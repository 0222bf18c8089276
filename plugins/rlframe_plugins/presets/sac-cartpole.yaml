# Discrete SAC balances the pole. It stays very random in training, so only its evaluations come near 500 steps.
# Action values differ by tens here: from a temperature of 1, the policy would harden before it learned to stay centred.
env: {id: CartPole-v1, num_envs: 4}
agent:
  name: sac
  gamma: 0.995
  lr: {start: 2e-3, end: 0}
  actor_lr: {start: 5e-4, end: 0}
  network: {hidden: [64, 64]}
  normalize_obs: true
  buffer: {n_step: 10}
  batch_size: 64
  train_every: 4
  tau: 0.02
  temperature: 20
  target_entropy: 0.6
steps: 40_000
