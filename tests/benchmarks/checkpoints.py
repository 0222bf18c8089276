"""What default checkpointing costs a SAC run on HalfCheetah whose buffer holds a million transitions.

    python tests/benchmarks/checkpoints.py [--seconds 130]

The buffer is filled with random transitions, since only its size matters. Needs Linux, for /proc.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import numpy as np

import rlframe

TRANSITIONS, EPISODE = 1_000_000, 1000


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


class Watch:
    def __init__(self, seconds):
        self.seconds, self.costs, self.growth = seconds, [], []

    @rlframe.hookimpl
    def rlframe_run_start(self, training):
        rng, flag, env = np.random.default_rng(0), np.zeros(1, bool), np.zeros(1, int)
        for _ in range(TRANSITIONS // EPISODE):
            obs, action = (rng.random((EPISODE + 1, 1, size), np.float32) for size in (17, 6))
            for t in range(EPISODE):
                ends = ~flag if t == EPISODE - 1 else flag
                training.agent.buffer.add(
                    rlframe.Transition(obs[t], action[t], np.ones(1), obs[t + 1], flag, ends, env)
                )
        save = training.save

        def timed_save():
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            began, before = time.perf_counter(), memory("VmRSS")
            save()
            self.costs.append(time.perf_counter() - began)
            self.growth.append(memory("VmHWM") - before)

        training.save, self.began = timed_save, time.perf_counter()

    @rlframe.hookimpl
    def rlframe_metrics(self, training):
        if time.perf_counter() - self.began > self.seconds:
            training.finish()

    @rlframe.hookimpl
    def rlframe_checkpoint(self, path):
        self.size, self.total = path.stat().st_size / 1e6, time.perf_counter() - self.began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=130)
    watch = Watch(parser.parse_args().seconds)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        config = {"env": "HalfCheetah-v5", "agent": "sac", "steps": 10**9, "eval": {"episodes": 0}, "out": folder}
        rlframe.train(config, ["log_every=200"], hooks=[watch], progress=False)
    share = sum(watch.costs) / watch.total
    costs = ", ".join(f"{cost:.2f}" for cost in watch.costs)
    print(f"checkpoints of {watch.size:.0f} MB took {costs} s: {share:.1%} of {watch.total:.0f} s")
    print(f"peak memory grew by at most {max(watch.growth):.1f} MB during a checkpoint")


if __name__ == "__main__":
    main()
