# Swings the pendulum up and holds it. Small networks are enough here.
env: Pendulum-v1
agent:
  name: sac
  network: {hidden: [64, 64]}
steps: 20_000
