"""What the executor's audits cost on the workloads of throughput.py, in processor time.

    python tests/benchmarks/audits.py [WORKLOAD ...] [--sizes] [--length 10]

Each workload runs for several times its usual length, with a hook at every row of metrics. The time of each audit
and of lending the agent is summed. "In the long run" sets each function's median audit against the calls that
lie between two audits by then, and adds the hook's share. "Early audits" are those up to call 4,096,
which a run pays for once. The few steps that throughput.py times lie among them.
"""

import argparse
import math
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from statistics import median
from time import process_time
from unittest.mock import patch

from throughput import USUAL, WORKLOADS, size_workloads

import rlframe
from rlframe.deep.executor import executor


def measure(workload, length):
    audits, marks, lending = [], {}, []
    audit, lent = executor._Compiled._audit, executor.Executor.lent

    def timed_audit(function, signature, replay, *rest):
        began, result = process_time(), audit(function, signature, replay, *rest)
        if replay:
            audits.append((began, replay, replay.calls, process_time() - began))
        return result

    @contextmanager
    def timed_lent(self):
        began = process_time()
        with lent(self):
            yield
        lending.append((began, process_time() - began))

    class Clock:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            marks[training.step] = process_time()
            if training.step == workload.warmup:
                calls.update({replay: replay.calls for _, replay, _, _ in audits})

    calls, end = Counter(), workload.warmup + length * workload.steps
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(executor._Compiled, "_audit", timed_audit),
        patch.object(executor.Executor, "lent", timed_lent),
    ):
        config = {"out": folder, "log_every": math.gcd(workload.warmup, workload.steps), "threads": 1, "device": "cpu"}
        rlframe.train(workload.config(end) | config, hooks=[Clock()], progress=False)

    start, costs = marks[workload.warmup], defaultdict(list)
    for _, replay, call, seconds in audits:
        if call > 2:
            costs[replay].append(seconds)
    recurring = sum(median(each) * (replay.calls - calls[replay]) for replay, each in costs.items())
    hooks = sum(seconds for began, seconds in lending if start <= began <= marks[end])
    long_run = (recurring / executor.AUDIT_INTERVAL + hooks) / (marks[end] - start)
    early = sum(seconds for _, _, call, seconds in audits if call <= 4096)
    stop = marks[workload.warmup + workload.steps]
    timed = sum(seconds for began, *_, seconds in audits + lending if start <= began < stop) / (stop - start)
    return long_run, hooks / (marks[end] - start), early, timed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--sizes", action="store_true", help="Without names: the unusual sizes, not the usual ones.")
    parser.add_argument("--length", type=int, default=10, help="Times the steps that throughput.py takes.")
    options = parser.parse_args()
    for name in options.workloads or (size_workloads.WORKLOADS if options.sizes else USUAL):
        long_run, hooks, early, timed = measure(WORKLOADS[name], options.length)
        print(
            f"{name:24}{long_run:5.1%} in the long run ({hooks:.1%} for the hook); early audits {1e3 * early:.0f} ms, "
            f"{timed:.0%} of the steps that throughput.py times"
        )


if __name__ == "__main__":
    main()
