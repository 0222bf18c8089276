"""How far MCTS's root values are from the solver's on slippery FrozenLake, as simulations grow.

python tests/benchmarks/search_values.py [key=value ...] [--most 10000]

The options are the agent's. Each figure is a mean over five seeds and the eleven states that can be stood on.
"""

import argparse
import sys
from pathlib import Path

import gymnasium
import numpy as np
import yaml

import rlframe

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from planning import built


def errors(simulations, options, seed):
    """For each state: the error of its value, and what its chosen action loses."""
    agent = built({"name": "mcts", **options, "simulations": simulations}, "FrozenLake-v1", seed=seed)
    solution = rlframe.solve(rlframe.FiniteMDP.from_env(gymnasium.make("FrozenLake-v1")), gamma=agent.spec.gamma)
    states = np.flatnonzero(solution.v > 1e-3)
    roots = agent.search(agent.context.observations.encode(states))
    return np.abs(roots.value - solution.v[states]), solution.v[states] - solution.q[states, roots.q.argmax(axis=1)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--most", type=int, default=10_000)
    arguments = parser.parse_args()
    options = {key: yaml.safe_load(value) for key, value in (pair.split("=") for pair in arguments.overrides)}
    simulations = 10
    while simulations <= arguments.most:
        error, loss = np.array([errors(simulations, options, seed) for seed in range(5)]).swapaxes(0, 1)
        print(f"{simulations:>9,}: error {error.mean():.4f}, at most {error.max():.4f}; loss {loss.mean():.4f}")
        simulations *= 10
