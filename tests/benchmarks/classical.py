"""The speed of bandits and of Q-learning, against the env alone and, where it is installed, MushroomRL.

    python tests/benchmarks/classical.py [--rounds 5]

The contenders take turns, after a first short run of each. A time covers the whole of ``rlframe.train``:
making the env, writing metrics and the checkpoint. Evaluation is off, as MushroomRL does none.
"""

import argparse
import importlib.util
import tempfile
import time
from statistics import median

import gymnasium
import numpy as np

import rlframe

Q_LEARNING = {"name": "q_learning", "gamma": 0.99, "lr": 0.1, "epsilon": 0.1}
TAXI_MODEL = {"id": "rlframe/Model-v0", "kwargs": {"env": "Taxi-v4"}, "vector": "native", "num_envs": 256}


def train(config, steps):
    with tempfile.TemporaryDirectory() as folder:
        rlframe.train(config, {"steps": steps, "out": folder, "eval.episodes": 0}, progress=False)


def env_alone(steps):
    """With nothing else at all: the actions are drawn beforehand."""
    env = gymnasium.make("Taxi-v4", disable_env_checker=True)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=steps).tolist():
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def env_with_sampling(steps):
    """The loop of Gymnasium's introduction."""
    env = gymnasium.make("Taxi-v4")
    env.reset(seed=0)
    for _ in range(steps):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()


def mushroom(steps):
    """MushroomRL 1.10 knows only the old Gym, so it gets the thinnest adapter there can be."""
    from mushroom_rl.algorithms.value import QLearning
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter
    from mushroom_rl.utils.spaces import Discrete

    env = gymnasium.make("Taxi-v4", disable_env_checker=True)

    class Taxi(Environment):
        def reset(self, state=None):
            return np.array([env.reset()[0]])

        def step(self, action):
            obs, reward, terminated, _, _ = env.step(int(action[0]))
            return np.array([obs]), reward, terminated, {}

    taxi = Taxi(MDPInfo(Discrete(500), Discrete(6), Q_LEARNING["gamma"], env.spec.max_episode_steps))
    agent = QLearning(taxi.info, EpsGreedy(Parameter(Q_LEARNING["epsilon"])), Parameter(Q_LEARNING["lr"]))
    Core(agent, taxi).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    jobs = {
        "bandits": (lambda steps: train("epsilon_greedy-testbed", steps), 2_000_000),
        "env alone": (env_alone, 50_000),
        "env, sample": (env_with_sampling, 50_000),
        "one env": (lambda steps: train({"env": "Taxi-v4", "agent": Q_LEARNING}, steps), 50_000),
        "256 copies": (lambda steps: train({"env": TAXI_MODEL, "agent": Q_LEARNING}, steps), 2_000_000),
    }
    if importlib.util.find_spec("mushroom_rl"):
        jobs["MushroomRL"] = (mushroom, 50_000)
    rates = {label: [] for label in jobs}
    for job, _ in jobs.values():
        job(4000)
    for _ in range(parser.parse_args().rounds):
        for label, (job, steps) in jobs.items():
            began = time.perf_counter()
            job(steps)
            rates[label].append(steps / (time.perf_counter() - began))
    rate = {label: median(values) for label, values in rates.items()}
    for label, values in rates.items():
        print(f"{label:11} {rate[label]:11,.0f} steps/s ({min(values):,.0f} to {max(values):,.0f})")
    print(f"2,000 bandit problems of 1,000 steps: {2e6 / rate['bandits']:.2f} s (target: under 1)")
    print(f"Q-learning on Taxi-v4: {rate['one env'] / rate['env alone']:.2f} of the env alone (target: a third)")
    print(f"and {rate['one env'] / rate['env, sample']:.2f} of the env with action_space.sample()")
    print(f"on 256 copies of its model: {rate['256 copies'] / rate['one env']:.0f}x that (target: 20x)")
    if "MushroomRL" in rate:
        print(f"on one env: {rate['one env'] / rate['MushroomRL']:.2f}x MushroomRL (target: ahead)")


if __name__ == "__main__":
    main()
