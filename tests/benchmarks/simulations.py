"""Simulations a second for each planning agent, on one core, after warm-up.

python tests/benchmarks/simulations.py

A simulation is one descent of a search, or one imagined rollout of MPC or MVE. Only planning is timed.
"""

import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

import rlframe
from rlframe.wiring.config import load_config

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from planning import context_of, random_steps


def seconds_each(call):
    """The best of five rounds of at least 0.2 s."""
    call()
    rounds = []
    for _ in range(5):
        began, calls = perf_counter(), 0
        while (spent := perf_counter() - began) < 0.2:
            call()
            calls += 1
        rounds.append(spent / calls)
    return min(rounds)


def simulations_per_second(preset, *overrides):
    config = load_config(rlframe.RunConfig, preset, overrides)
    spec, envs = config.agent, config.env.num_envs
    context = context_of(config.env.id, num_envs=envs, threads=1, device="cpu")
    agent, steps, name = spec.build(context), random_steps(context, 1000), spec.to_config()["name"]
    with agent.running():
        if name == "mve":
            agent.observe(steps)
            return spec.base.batch_size / seconds_each(partial(agent.buffer.sample, spec.base.batch_size, 0.99))
        agent.model.observe(steps)
        each = spec.candidates * spec.iterations * agent.model.draws if name == "mpc" else spec.simulations
        return envs * each / seconds_each(partial(agent.act, np.repeat(steps.obs[:1], envs, 0), explore=True))


WORKLOADS = [
    ("mcts-frozenlake",),
    ("mcts-frozenlake", "env=rlframe/DynaMaze-v0"),
    ("mcts-frozenlake", "env=CartPole-v1", "agent.simulations=100"),
    ("mcts-frozenlake", "env=CartPole-v1", "agent.simulations=100", "agent.model.source=simulator"),
    ("alphazero-maze",),
    ("alphazero-cartpole",),
    ("mpc-pendulum",),
    ("mpc-pendulum", "agent.model=exact"),
    ("mpc-pendulum", "agent.model=exact", "agent.model.source=simulator"),
    ("mve-pendulum", "agent.horizon=3", "agent.td_k=true", "agent.model.members=3", "agent.base.batch_size=256"),
]

if __name__ == "__main__":
    for workload in WORKLOADS:
        print(f"{simulations_per_second(*workload):>12,.0f}  {' '.join(workload)}", flush=True)
