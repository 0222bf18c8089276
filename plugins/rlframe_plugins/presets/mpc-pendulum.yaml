# Swings the pendulum up after a few episodes, by planning in a learned ensemble.
env: Pendulum-v1
agent:
  name: mpc
  horizon: 15
  hold: 3
  candidates: 40
  elites: 6
  model: {name: ensemble, network: {hidden: [64, 64]}}
steps: 1500
log_every: 250
