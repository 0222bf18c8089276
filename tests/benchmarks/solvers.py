"""The default solver against QuantEcon and mdpsolver, and at a million states.

    python tests/benchmarks/solvers.py random | grid [--peers quantecon mdpsolver] [--repeats 3]
    python tests/benchmarks/solvers.py million | env

Only the solve is timed, after a warm-up on a small model. mdpsolver is installed separately.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

import rlframe
import rlframe.mdp

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from models import quantecon_model, random_arrays, slippery_grid_arrays

GAMMA, TOL = 0.99, 1e-6


def timed(function, *arguments):
    began = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - began, result


def run_rlframe(mdp):
    seconds, solution = timed(rlframe.solve, mdp, {"tol": TOL}, GAMMA)
    assert solution.converged
    return seconds, solution.v


def run_quantecon(mdp):
    model = quantecon_model(mdp, GAMMA)
    # Its values are within epsilon/2 of V*, so this asks for the same accuracy.
    seconds, result = timed(lambda: model.solve("modified_policy_iteration", epsilon=2 * TOL, max_iter=10_000))
    return seconds, result.v


def run_mdpsolver(mdp):
    import mdpsolver

    rows, actions, model = mdp.transitions, mdp.num_actions, mdpsolver.model()

    def nested(entries):
        flat = [part.tolist() for part in np.split(entries, rows.indptr[1:-1])]
        return [flat[first : first + actions] for first in range(0, len(flat), actions)]

    model.mdp(GAMMA, mdp.rewards.tolist(), tranMatProbs=nested(rows.data), tranMatColumns=nested(rows.indices))
    model.solve(algorithm="mpi", tolerance=2 * TOL)
    return model.getRuntime() / 1000, np.array(model.getValueVector())


RUNNERS = {"rlframe": run_rlframe, "quantecon": run_quantecon, "mdpsolver": run_mdpsolver}


def warm_up(names):
    for name in names:
        RUNNERS[name](rlframe.FiniteMDP(*slippery_grid_arrays(30)))


def race(mdp, peers, repeats):
    names = ["rlframe", *peers]
    warm_up(names)
    rounds = [{name: RUNNERS[name](mdp) for name in names} for _ in range(repeats)]
    best = {name: min(each[name][0] for each in rounds) for name in names}
    print(mdp)
    for name in names:
        gap = np.abs(rounds[0][name][1] - rounds[0]["rlframe"][1]).max()
        print(f"{name:10} {best[name]:7.3f} s  {best[name] / best['rlframe']:5.1f}x  values differ by {gap:.1e}")


def million():
    warm_up(["rlframe"])
    seconds, mdp = timed(rlframe.FiniteMDP, *random_arrays(1_000_000))
    size = mdp.transitions.data.nbytes + mdp.transitions.indices.nbytes

    def report(what, seconds):
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{what:10} {seconds:6.2f} s  peak of the process {peak / 1e9:.2f} GB, {peak / size:.2f}x the model")

    report("check", seconds)
    seconds, solution = timed(rlframe.solve, mdp, None, GAMMA)
    assert solution.converged
    report("solve", seconds)
    report("evaluate", timed(rlframe.mdp.evaluate_policy, mdp, solution.policy, GAMMA)[0])
    report("occupancy", timed(rlframe.mdp.occupancy, mdp, solution.policy, GAMMA)[0])


def env():
    import gymnasium

    envs = gymnasium.make_vec("rlframe_plugins.envs:rlframe/Model-v0", 256, env="Taxi-v4")
    actions = np.random.default_rng(0).integers(6, size=(20_000, 256))
    envs.reset(seed=0)
    envs.step(actions[0])
    envs.elapsed[:] = np.arange(256) % 200  # Some episode ends in every step, as in training.
    seconds, _ = timed(lambda: sum(envs.step(action) is None for action in actions))
    print(f"256 copies of Taxi's model: {actions.size / seconds / 1e6:.1f} million steps a second")
    lake = gymnasium.make("FrozenLake-v1", desc=["S" + "F" * 299, *["F" * 300] * 298, "F" * 299 + "G"])
    seconds, mdp = timed(rlframe.FiniteMDP.from_env, lake)
    print(f"from_env: {mdp} in {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["random", "grid", "million", "env"])
    parser.add_argument("--peers", nargs="*", choices=["quantecon", "mdpsolver"], default=["quantecon"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.workload in ("million", "env"):
        {"million": million, "env": env}[options.workload]()
    else:
        arrays = random_arrays(100_000) if options.workload == "random" else slippery_grid_arrays(500)
        race(rlframe.FiniteMDP(*arrays), options.peers, options.repeats)
