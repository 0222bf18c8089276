# sac-pendulum with a shorter warm-up, and targets that look two imagined steps further.
env: Pendulum-v1
agent:
  name: mve
  horizon: 2
  td_k: false
  base:
    name: sac
    network: {hidden: [64, 64]}
    gamma: 0.98
    lr: {start: 3e-3, end: 0}
    batch_size: 128
    warmup_steps: 400
  model: {name: ensemble, members: 1, network: {hidden: [64, 64]}, warmup_steps: 400, train_every: 200}
steps: 10_000
