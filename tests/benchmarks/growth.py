"""Whether memory, or the time of a step, grows with the length of a run.

    python tests/benchmarks/growth.py [AGENT ...] [--scale 1]

Each agent runs in a new process, with a small replay buffer that is soon full. The second tenth of the run is
set against the last. Times are processor times.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import psutil

import rlframe

BUFFER = "agent.buffer.capacity=1000"
SMALL = f"{BUFFER} agent.network.hidden=[32,32] agent.batch_size=32 agent.warmup_steps=100"
MODEL = "agent.model=ensemble agent.model.capacity=1000 agent.model.network.hidden=[32,32] agent.model.warmup_steps=250"
RUNS = {
    **dict.fromkeys(["epsilon_greedy", "ucb", "gradient_bandit", "thompson"], ("env=rlframe/Testbed-v0", 100_000)),
    **dict.fromkeys(["q_learning", "sarsa", "expected_sarsa", "double_q", "mc_control"], ("env=Taxi-v4", 100_000)),
    **dict.fromkeys(["dyna_q", "prediction", "planner"], ("env=Taxi-v4", 100_000)),
    "linear_sarsa": ("env=MountainCar-v0", 100_000),
    **dict.fromkeys(["reinforce", "vpg", "a2c", "a3c"], ("env.id=CartPole-v1 env.num_envs=8", 200_000)),
    **dict.fromkeys(["ppo", "trpo"], ("env=CartPole-v1", 102_400)),
    "actor_critic": ("env=CartPole-v1", 20_000),
    **dict.fromkeys(["dqn", "c51"], (f"env=CartPole-v1 {SMALL}", 40_000)),
    **dict.fromkeys(["ddpg", "td3", "sac"], (f"env=Pendulum-v1 {SMALL}", 20_000)),
    "mpc": (f"env=Pendulum-v1 agent.horizon=3 agent.candidates=10 agent.elites=2 {MODEL}", 10_000),
    "mve": (f"env=Pendulum-v1 {SMALL.replace('agent.', 'agent.base.')} {MODEL}", 10_000),
    "mcts": ("env=FrozenLake-v1 agent.simulations=50", 2000),
    "alphazero": ("env.id=CartPole-v1 env.num_envs=8 agent.simulations=4 agent.capacity=500", 12_000),
}


def measure(agent, scale):
    overrides, steps = RUNS[agent][0].split(), RUNS[agent][1] * scale
    marks = []

    class Gauge:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            marks.append((training.step, time.process_time(), psutil.Process().memory_info().rss / 2**20))

    with tempfile.TemporaryDirectory() as folder:
        config = {"agent": agent, "steps": steps, "log_every": steps // 10, "out": folder, "eval": {"episodes": 1}}
        rlframe.train(config, overrides, hooks=[Gauge()], progress=False)
    early, late = (1e6 * (end[1] - start[1]) / (end[0] - start[0]) for start, end in (marks[:2], marks[-2:]))
    memory = f"{marks[1][2]:.0f} MB, then {marks[-1][2] - marks[1][2]:+.1f}"
    return f"{agent:16}{steps:10,} steps: {memory}; {early:.0f} µs a step, then {late:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=", ".join(RUNS))
    parser.add_argument("--scale", type=int, default=1, help="Multiplies the steps.")
    options = parser.parse_args()
    for agent in options.agents or RUNS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, agent, options.scale).result(), flush=True)
