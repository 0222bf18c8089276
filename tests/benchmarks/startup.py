"""Seconds from process start to exit, for quick commands and for short runs with and without the executor."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

SHORT = {"ppo": "env=CartPole-v1 agent=ppo steps=2048", "sac": "sac-pendulum steps=1100"}
COMMANDS = ["--help", "list"] + [
    f"train {run} eval.episodes=0 executor={executor}" for run in SHORT.values() for executor in ("auto", "eager")
]


def seconds(command, folder):
    began = time.perf_counter()
    program = Path(sys.executable).with_name("rlframe")
    subprocess.run([program, *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[seconds(command, folder) for command in COMMANDS] for _ in range(3)]
    for command, times in zip(COMMANDS, zip(*rounds, strict=True), strict=True):
        print(f"{median(times):6.2f} s  rlframe {command}")
