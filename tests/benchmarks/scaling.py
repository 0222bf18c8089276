"""The agents that Stable-Baselines3 lacks, and the solvers, on a problem and on one ten times its size.

    python tests/benchmarks/scaling.py {agents,solvers} [NAME ...]

Each job runs as a command, timed from process start, and then in this process through Python.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import rlframe

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from models import random_arrays, slippery_grid_arrays

RLFRAME = Path(sys.executable).with_name("rlframe")


def bandit(scale):
    return {"env": {"id": "rlframe/Testbed-v0", "kwargs": {"arms": 10 * scale}}, "steps": 20_480}


def room(scale, states=10_000, steps=20_480, **agent):
    side = round((states * scale) ** 0.5)
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    env = {"id": "rlframe/DynaMaze-v0", "kwargs": {"rows": rows}, "max_episode_steps": 200}
    return {"env": env, "agent": agent, "steps": steps}


def tiles(scale):
    features = {"name": "tiles", "tiles": round(8 * scale**0.5)}
    return {"env": {"id": "MountainCar-v0"}, "agent": {"features": features}, "steps": 20_480}


def learned(scale, **agent):
    """Ten times the width."""
    model = {"name": "ensemble", "network": {"hidden": [32 * scale] * 2}, "gradient_steps": 20}
    model |= {"warmup_steps": 256, "train_every": 256}
    return {"env": {"id": "Pendulum-v1"}, "agent": {"model": model, **agent}, "steps": 512}


TABULAR = ["q_learning", "sarsa", "expected_sarsa", "double_q", "mc_control", "dyna_q", "prediction", "planner"]
AGENTS = {
    **dict.fromkeys(["epsilon_greedy", "ucb", "gradient_bandit", "thompson"], bandit),
    **dict.fromkeys(TABULAR, room),
    "linear_sarsa": tiles,
    "mcts": partial(room, steps=1024, simulations=50),
    "alphazero": partial(room, states=100, steps=1024, simulations=8),
    "mpc": partial(learned, horizon=5, candidates=20, elites=4),
    "mve": partial(learned, base={"name": "sac", "network": {"hidden": [32, 32]}, "warmup_steps": 256}),
}
SOLVERS = ["modified_policy_iteration", "value_iteration", "policy_iteration", "gauss_seidel"]
SOLVERS += ["prioritized_sweeping", "rtdp", "linear_program"]
MODELS = {"random": random_arrays, "grid": lambda states: slippery_grid_arrays(round(states**0.5))}


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def command(*words):
    return seconds(partial(subprocess.run, [RLFRAME, *words], check=True, capture_output=True))


def time_agent(name, folder):
    for label, scale, envs in ("1 env", 1, 1), ("256 envs", 1, 256), ("ten times", 10, 1):
        config = AGENTS[name](scale) | {"eval": {"episodes": 0}}
        config["env"]["num_envs"], config["agent"] = envs, {"name": name, **config.get("agent", {})}
        (path := folder / "config.json").write_text(json.dumps(config))
        whole = command("train", path, f"out={folder / label / 'command'}")
        if label == "1 env":  # Imports and loads the compiled loops.
            rlframe.train(config | {"out": folder / "first"}, progress=False)
        call = seconds(partial(rlframe.train, config | {"out": folder / label / "python"}, progress=False))
        yield f"{label}: {whole:.1f} s, {1e6 * call / config['steps']:,.0f} µs a step"


def time_solver(name, folder):
    for kind, arrays in MODELS.items():
        rlframe.solve(rlframe.FiniteMDP(*arrays(100), start=0), name, 0.99)
        for states in (100, 1000) if name == "linear_program" else (1000, 10_000):
            mdp = rlframe.FiniteMDP(*arrays(states), start=0)
            mdp.save(path := folder / "model.npz")
            whole = command("solve", f"mdp={path}", f"solver={name}", "gamma=0.99")
            yield f"{kind} {states:,}: {whole:.1f} s, {1e3 * seconds(partial(rlframe.solve, mdp, name, 0.99)):,.0f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["agents", "solvers"])
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    names, measure = (AGENTS, time_agent) if options.what == "agents" else (SOLVERS, time_solver)
    for name in options.names or names:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name:26}", "; ".join(measure(name, Path(folder))), flush=True)
