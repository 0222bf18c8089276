"""Environment steps a second and peak memory, against Stable-Baselines3 and, where it is installed, SBX.

    python tests/benchmarks/throughput.py [WORKLOAD ...] [--sizes] [--rounds 5] [--device cpu]

Each contender lives in a process of its own. They take turns, so that a slow spell of the machine
falls on all of them. SB3 runs at one and at two threads, and its better median counts.
"""

import argparse
import copy
import importlib
import importlib.util
import math
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from statistics import median

import off_policy_workloads
import on_policy_workloads
import size_workloads
import synthetic_envs  # noqa: F401  It registers them.

USUAL = on_policy_workloads.WORKLOADS | off_policy_workloads.WORKLOADS
WORKLOADS = USUAL | size_workloads.WORKLOADS


def ours(workload, device):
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
        rlframe.train(workload.config(end) | config, hooks=[Clock()], progress=False)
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


def load(module):
    importlib.import_module(module)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare(workload, rounds, device, with_sbx):
    """For each contender its rate in each round, and its process's peak memory."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ("rlframe", "sb3", "sbx")}
        wait([pools["rlframe"].submit(load, "torch"), pools["sb3"].submit(load, "stable_baselines3")])  # Side by side.
        jobs = {"rlframe": (ours,), "sb3, 1 thread": (peer, "sb3", 1), "sb3, 2 threads": (peer, "sb3", 2)}
        if with_sbx and workload.with_sbx and pools["sbx"].submit(has_peer, "sbx", workload).result():
            jobs["sbx"] = (peer, "sbx", 1)
        rates, peaks = {label: [] for label in jobs}, {}
        for _ in range(rounds):
            for label, (function, *rest) in jobs.items():
                pool = pools[label.split(",")[0]]
                rates[label].append(pool.submit(function, workload, device, *rest).result())
                peaks.setdefault(label, pool.submit(peak_megabytes).result())  # Later rounds would add their remains.
    return rates, peaks


def report(name, workload, rates, peaks):
    medians = {label: median(values) for label, values in rates.items()}
    fastest = max(value for label, value in medians.items() if label != "rlframe")
    print(f"{name}: {medians['rlframe'] / fastest:.2f}x the fastest peer (target {workload.target}x)")
    for label, values in rates.items():
        ratio, spread = medians["rlframe"] / medians[label], f"({min(values):,.0f} to {max(values):,.0f})"
        print(
            f"  {label:15}{medians[label]:9,.1f} steps/s {spread:20}{ratio:5.2f}x {peaks[label]:6,.0f} MB", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--sizes", action="store_true", help="Without names: the unusual sizes, not the usual ones.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-sbx", action="store_true")
    options = parser.parse_args()
    with_sbx = not options.no_sbx and importlib.util.find_spec("sbx")
    for name in options.workloads or (size_workloads.WORKLOADS if options.sizes else USUAL):
        report(name, WORKLOADS[name], *compare(WORKLOADS[name], options.rounds, options.device, with_sbx))


if __name__ == "__main__":
    main()
