"""Environment steps a second and peak memory, against Stable-Baselines3, SBX, Rejax and RLtools.

    python tests/benchmarks/throughput.py [WORKLOAD ...] [--sizes] [--rounds 5] [--device cpu]
                                          [--rejax PYTHON] [--rltools PYTHON]

Each contender lives in a process of its own. They take turns, so that a slow spell of the machine
falls on all of them. SB3 runs at one and at two threads, Rejax on one core and on two, and the better median
counts. SBX runs where it is installed, and the last two where the Python of their environment is given.
"""

import argparse
import copy
import importlib
import importlib.util
import math
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import off_policy_workloads
import on_policy_workloads
import size_workloads
import synthetic_envs  # noqa: F401  It registers them.

USUAL = on_policy_workloads.WORKLOADS | off_policy_workloads.WORKLOADS
WORKLOADS = USUAL | size_workloads.WORKLOADS
DRIVER = Path(__file__).with_name("compiling_peers.py")


def ours(workload, device, variant):
    import rlframe

    marks = {}

    class Clock:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            # Of a3c's other processes. To read `training.agent` would bring audits at every row.
            others = getattr(training._agent, "worker_steps", 0)
            marks[training.step] = training.step + others, time.perf_counter()

    end = workload.warmup + workload.steps
    with tempfile.TemporaryDirectory() as folder:
        config = {"out": folder, "device": device, "log_every": math.gcd(workload.warmup, workload.steps)}
        rlframe.train(workload.config(end, variant) | config, hooks=[Clock()], progress=False)
    (before, began), (after, ended) = marks[workload.warmup], marks[end]
    return (after - before) / (ended - began)


def peer_model(workload, device, package, threads):
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    env = make_vec_env(workload.env, workload.num_envs, seed=0)
    return peer_class(package, workload)(
        workload.peer_policy, env, seed=0, device=device, **copy.deepcopy(workload.peer_options)
    )


def peer(workload, device, package, threads):
    model = peer_model(workload, device, package, threads).learn(workload.warmup)
    began, before = time.perf_counter(), model.num_timesteps
    model.learn(workload.steps, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - began)


def peer_class(package, workload):
    for module in ("stable_baselines3", "sb3_contrib") if package == "sb3" else (package,):
        if found := getattr(importlib.import_module(module), workload.peer_class, None):
            return found
    return None


def has_peer(package, workload):
    return peer_class(package, workload) is not None


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_pool(pool, function, *arguments):
    return pool.submit(function, *arguments).result(), pool.submit(peak_megabytes).result()


def in_driver(process):
    print(file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"this failed; run it to see why: {' '.join(map(str, process.args))}")
    return tuple(map(float, answer.split()))


def contenders(stack, name, options):
    """For each, a function that runs one round, and gives the rate and the peak memory so far."""

    def pool():
        return stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))

    def driver(package, *flags):
        command = [getattr(options, package), DRIVER, package, name, *flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return partial(in_driver, stack.enter_context(subprocess.Popen(command, text=True, **pipes)))

    workload, found, own = WORKLOADS[name], {}, pool()
    for variant, vector in enumerate(workload.vectors):
        found[f"rlframe, {vector}" if vector else "rlframe"] = partial(
            in_pool, own, ours, workload, options.device, variant
        )
    if "sb3" in workload.peers:
        sb3 = partial(in_pool, pool(), peer, workload, options.device, "sb3")
        found |= {"sb3, 1 thread": partial(sb3, 1), "sb3, 2 threads": partial(sb3, 2)}
    with_sbx = "sbx" in workload.peers and not options.no_sbx and importlib.util.find_spec("sbx")
    if with_sbx and (sbx := pool()).submit(has_peer, "sbx", workload).result():
        found["sbx"] = partial(in_pool, sbx, peer, workload, options.device, "sbx", 1)
    if "rejax" in workload.peers and options.rejax:
        found |= {"rejax, 1 core": driver("rejax", "--cores=1"), "rejax, 2 cores": driver("rejax", "--cores=2")}
    if "rltools" in workload.peers and options.rltools:
        found["rltools"] = driver("rltools")
    return found


def compare(name, options):
    """For each contender its rate in each round, and its process's peak memory."""
    with ExitStack() as stack:
        found = contenders(stack, name, options)
        rates, peaks = {label: [] for label in found}, {}
        for _ in range(options.rounds):
            for label, run in found.items():
                rate, peak = run()
                rates[label].append(rate)
                peaks.setdefault(label, peak)  # Later rounds would add their remains.
    return rates, peaks


def report(name, workload, rates, peaks):
    medians = {label: median(values) for label, values in rates.items()}
    own = next(iter(medians.values()))
    fastest = max((value for label, value in medians.items() if not label.startswith("rlframe")), default=math.nan)
    print(f"{name}: {own / fastest:.2f}x the fastest peer (target {workload.target}x)")
    for label, values in rates.items():
        ratio, spread = own / medians[label], f"({min(values):,.0f} to {max(values):,.0f})"
        print(
            f"  {label:18}{medians[label]:10,.1f} steps/s {spread:22}{ratio:5.2f}x {peaks[label]:6,.0f} MB", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--sizes", action="store_true", help="Without names: the unusual sizes, not the usual ones.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-sbx", action="store_true")
    for package in ("rejax", "rltools"):
        parser.add_argument(f"--{package}", metavar="PYTHON")
    options = parser.parse_args()
    for name in options.workloads or (size_workloads.WORKLOADS if options.sizes else USUAL):
        report(name, WORKLOADS[name], *compare(name, options))


if __name__ == "__main__":
    main()
