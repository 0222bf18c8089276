"""Seconds from process start to exit.

    python tests/benchmarks/startup.py commands [--rounds 3]
    python tests/benchmarks/startup.py runs [--rounds 3]
    python tests/benchmarks/startup.py million --rejax PYTHON [--rounds 3]

`runs` trains for 5,000 steps through the command, through Python, eagerly, and in Stable-Baselines3 on one thread.
`million` trains PPO on compiled envs for a million steps, against Rejax on one core and on two.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from throughput import DRIVER, WORKLOADS

STEPS = 5000
RUNS = ["ppo-cartpole", "a2c-cartpole", "trpo-pendulum", "dqn-cartpole", "ddpg-32-units", "sac-32-units"]
COMMANDS = [
    "--help",
    "list",
    "describe agent ppo",
    "schema",
    "solve env=Taxi-v4 gamma=0.99",
    f"train q_learning-taxi steps={STEPS} out=table",
    f"train ppo-cartpole steps={STEPS} out=deep",
    f"resume deep steps={2 * STEPS}",
    "evaluate deep",
    "plot deep",
    "export deep",
    "train ppo-cartpole steps=1024 agent.epochs=1 agent.network.hidden=[1024,1024] out=wide",
    "resume wide steps=2048",
    "evaluate wide",
    "export wide",
    f"sweep q_learning-taxi steps={STEPS} agent.gamma=0.9,0.99 --seeds 10 out=grid",
    "report grid",
    "plot grid",
    "lab env=FrozenLake-v1 estimator=monte_carlo,td,gae",
    "lab env=Taxi-v4 estimator=monte_carlo,td,gae",
    "reference",
    "new estimator mine",
    "check estimator gae",
    "check agent ppo",
]
RLFRAME = Path(sys.executable).with_name("rlframe")


def medians(commands, rounds, config=None):
    """Each round runs the commands in order, in a new folder."""
    times = {label: [] for label in commands}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(config))
            for label, command in commands.items():
                began = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times[label].append(time.perf_counter() - began)
    return {label: median(seconds) for label, seconds in times.items()}


def time_commands(rounds):
    for label, seconds in medians({words: [RLFRAME, *words.split()] for words in COMMANDS}, rounds).items():
        print(f"{seconds:6.2f} s  rlframe {label}")


def time_runs(rounds):
    for name in RUNS:
        peer = f"import sys; sys.path.append({str(Path(__file__).resolve().parent)!r}); import throughput as t; "
        peer += f"t.peer_model(t.WORKLOADS[{name!r}], 'cpu', 'sb3', 1).learn({STEPS})"
        commands = {
            "command": [RLFRAME, "train", "config.json"],
            "Python": [sys.executable, "-c", "import rlframe; rlframe.train('config.json')"],
            "eager": [RLFRAME, "train", "config.json", "executor=eager"],
            "SB3": [sys.executable, "-c", peer],
        }
        print_times(name, medians(commands, rounds, WORKLOADS[name].config(STEPS)))


def time_million(rounds, rejax):
    for name in ("ppo-cartpole-8", "ppo-cartpole-256"):
        commands = {"command": [RLFRAME, "train", "config.json"]}
        for cores in (1, 2):
            commands[f"Rejax on {cores}"] = [
                rejax,
                DRIVER.resolve(),
                "rejax",
                name,
                f"--cores={cores}",
                f"--steps={10**6}",
            ]
        print_times(name, medians(commands, rounds, WORKLOADS[name].config(10**6)))


def print_times(name, times):
    print(f"{name:17}", ", ".join(f"{label} {seconds:.1f} s" for label, seconds in times.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["commands", "runs", "million"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rejax", metavar="PYTHON", type=os.path.abspath, default=sys.executable)
    options = parser.parse_args()
    kinds = {"commands": time_commands, "runs": time_runs, "million": partial(time_million, rejax=options.rejax)}
    kinds[options.what](options.rounds)
