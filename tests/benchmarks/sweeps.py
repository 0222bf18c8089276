"""What a sweep gains from a second core, and how long a large report takes."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path[0] = str(Path(__file__).parents[1] / "support")

PROGRAM = Path(sys.executable).with_name("rlframe")
STEPS = 20_000


def timed(*command, folder=None):
    with tempfile.TemporaryDirectory() as empty:
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), cwd=folder or empty, check=True, capture_output=True)
        return time.perf_counter() - began


def turn(runs):
    """The quickest way to run them in turn: one process, which imports torch once and writes no report."""
    script = f"import rlframe\nfor seed in range({runs}): rlframe.train('ppo-cartpole', dict(steps={STEPS}, seed=seed))"
    print(f"{timed(sys.executable, '-c', script):6.1f} s  {runs} runs in turn, in one Python process")


def commands(runs):
    seconds = sum(timed(PROGRAM, "train", "ppo-cartpole", f"steps={STEPS}", f"seed={seed}") for seed in range(runs))
    print(f"{seconds:6.1f} s  {runs} runs in turn, each an `rlframe train`")


def sweep(runs):
    seconds = timed(PROGRAM, "sweep", "ppo-cartpole", f"steps={STEPS}", "--seeds", runs, "--workers", 2)
    print(f"{seconds:6.1f} s  {runs} runs as a sweep on 2 workers, report included")


def report():
    from sweeps import made_up

    rng = np.random.default_rng(0)
    for variants, seeds in (2, 500), (10, 100), (100, 10), (500, 2):
        with tempfile.TemporaryDirectory() as folder:
            scores = {f"v{index}": rng.normal(400, 50, seeds) for index in range(variants)}
            seconds = timed(PROGRAM, "report", made_up(scores, folder, threshold=300, rows=100).path)
        print(f"{seconds:6.1f} s  a report over {variants} variants x {seeds} seeds, 100 rows of metrics each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["sweep", "turn", "commands", "report"])
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.parts:
        globals()[name](*([] if name == "report" else [arguments.runs]))
