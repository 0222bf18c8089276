# Swings the pendulum up and holds it. Small networks are enough here.
env: Pendulum-v1
agent:
  name: sac
  network: {name: mlp, hidden: [64, 64], activation: relu}
steps: 20_000
