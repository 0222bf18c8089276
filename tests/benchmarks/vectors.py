"""Environment steps a second under each ``env.vector``, against ``sync``.

    python tests/benchmarks/vectors.py [WORKLOAD ...] [--rounds 5] [--vectors subprocess envpool]

The vectors take turns, so that a slow spell of the machine falls on all of them. A ratio is the median of the
rounds' ratios. `isolated` is `subprocess` with every env in a worker, as envs of your own are by default.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
from on_policy_workloads import ppo
from throughput import ours

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory

ALIASES = {"isolated": {"name": "subprocess", "isolate": True}}
ATARI = [{"name": "AtariPreprocessing"}, {"name": "FrameStackObservation", "stack_size": 4}]


def training(env, vector):
    """PPO on 16 envs, with 4 epochs of 4 minibatches."""
    workload = ppo(env, 16, 128, batch_size=512, epochs=4, rollouts=24, target=None)
    return ours(replace(workload, vectors=(vector,)), "cpu", 0)


def stepping(vector, count=8, steps=600):
    """Pong under random actions, as 4 grey frames of 84x84. ALE's and EnvPool's vector envs prepare those alone."""
    frames = {} if vector in ("native", "envpool") else {"kwargs": {"frameskip": 1}, "wrappers": ATARI}
    config = EnvConfig(id="ALE/Pong-v5", vector=vector, **frames)
    with open_envs(EnvFactory(config), rlframe.build("agent", "ppo"), count) as envs:
        envs.reset(np.random.SeedSequence(0))
        actions = np.random.default_rng(0).integers(envs.actions.n, size=(steps, count))
        began = time.perf_counter()
        return sum(len(envs.step(action)) for action in actions) / (time.perf_counter() - began)


WORKLOADS = {
    "ppo-halfcheetah": (partial(training, "HalfCheetah-v5"), 1.6),
    "ppo-lunarlander": (partial(training, "LunarLander-v3"), 1.5),
    "pong-alone": (stepping, 1.7),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--vectors", nargs="+", default=["subprocess", "isolated"])
    options = parser.parse_args()
    for name in options.workloads or WORKLOADS:
        (measure, target), rates = WORKLOADS[name], {vector: [] for vector in ("sync", *options.vectors)}
        for _ in range(options.rounds):
            for vector, measured in rates.items():
                measured.append(measure(ALIASES.get(vector, vector)))
        print(f"{name} (target for subprocess on 2 cores: {target}x)")
        for vector, measured in rates.items():
            ratios = np.divide(measured, rates["sync"])
            spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"  {vector:12}{median(measured):9,.0f} steps/s {median(ratios):5.2f}x {spread}", flush=True)


if __name__ == "__main__":
    main()
