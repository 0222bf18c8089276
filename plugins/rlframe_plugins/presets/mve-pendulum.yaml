# SAC with small networks, and targets that look three imagined steps further.
env: Pendulum-v1
agent:
  name: mve
  base: {name: sac, network: {hidden: [64, 64]}}
  model: {name: ensemble, network: {hidden: [64, 64]}, warmup_steps: 1000, train_every: 500}
steps: 10_000
