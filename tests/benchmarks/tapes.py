"""Microseconds for one replay of each function that a workload of throughput.py records, and where they go.

    python tests/benchmarks/tapes.py [WORKLOAD ...] [--loops 8]

A loop is named by its kind, its shape and the number of formulas that are fused into it.
"""

import argparse
import tempfile
from collections import defaultdict
from time import perf_counter
from timeit import repeat
from unittest.mock import patch

import numpy as np
import torch
from throughput import WORKLOADS

import rlframe
from rlframe.deep.executor import tape
from rlframe.deep.executor.native.program import Program, fused
from rlframe.deep.hardware import computing


def recorded(workload):
    """Each tape, the seconds that it took to build, its fused work, and the run's threads."""
    found, build, works = [], tape.Tape.__init__, []

    def timed(self, *arguments):
        began = perf_counter()
        build(self, *arguments)
        found.append((self, perf_counter() - began, works[-1], torch.get_num_threads()))

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(tape.Tape, "__init__", timed),
        patch.object(tape, "fused", lambda given: works.append(fused(given)) or works[-1]),
    ):
        rlframe.train(workload.config(workload.warmup) | {"out": folder, "device": "cpu"}, progress=False)
    return found


def microseconds(function):
    return 1e6 * min(repeat(function, number=10, repeat=20)) / 10


def by_loop(works):
    """In their order, so that each finds the caches as in a replay. Each time includes a call of about 0.3 µs."""
    runs, rounds, totals = [Program([work]).run for work in works], [], defaultdict(list)
    for _ in range(50):
        rounds.append(np.diff([perf_counter()] + [run() or perf_counter() for run in runs]))
    for work, time in zip(works, 1e6 * np.median(rounds, 0), strict=True):
        name = "torch" if callable(work) else f"{type(work).__name__} {list(work.shape)} +{len(work.steps)}"
        totals[name].append(time)
    return sorted(totals.items(), key=lambda item: -sum(item[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", default=["ppo-cartpole", "sac-halfcheetah"])
    parser.add_argument("--loops", type=int, default=8, help="How many of the costliest to show.")
    options = parser.parse_args()
    for name in options.workloads:
        for each, seconds, works, threads in recorded(WORKLOADS[name]):
            with computing(torch.device("cpu"), threads):
                unfused = Program([work for _, lowered in each.steps for work in lowered])
                print(
                    f"{name}: {len(each.steps)} operations in {len(works)} loops and {len(each.program.calls)} calls, "
                    f"built in {1e3 * seconds:.0f} ms: {microseconds(each):.1f} µs, "
                    f"unfused {microseconds(unfused.run):.1f}"
                )
                for loop, times in by_loop(works)[: options.loops]:
                    print(f"{sum(times):10.1f} µs in {len(times)} x {loop}")


if __name__ == "__main__":
    main()
