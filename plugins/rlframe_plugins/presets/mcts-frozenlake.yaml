# Crosses the slippery lake by search alone. Nothing is learned, so the run is short.
env: FrozenLake-v1
agent: {name: mcts, simulations: 3000}
steps: 200
