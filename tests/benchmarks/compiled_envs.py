"""Microseconds for one step of all envs, as the loop takes it, under random actions and on one core.

python tests/benchmarks/compiled_envs.py
"""

from time import process_time

import numpy as np

import rlframe
from rlframe.run.config import EnvConfig
from rlframe.run.envs import open_envs
from rlframe.run.factory import EnvFactory

IDS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
CASES = [("sync", 8), ("compiled", 4), ("compiled", 8), ("compiled", 16), ("compiled", 256)]


def microseconds(env_id, vector, count):
    """The best of five rounds, each with its share of episode ends."""
    with open_envs(EnvFactory(EnvConfig(id=env_id, vector=vector)), rlframe.build("agent", "ppo"), count) as envs:
        rng, rounds = np.random.default_rng(0), []
        actions = [envs.actions.random(rng, count) for _ in range(1000)]
        envs.reset(np.random.SeedSequence(0))
        for _ in range(5):
            began = process_time()
            for action in actions:
                envs.step(action)
            rounds.append(process_time() - began)
            envs.finished.clear()
    return 1e6 * min(rounds) / len(actions)


if __name__ == "__main__":
    print(f"{'':26}" + "".join(f"{f'{vector} {count}':>14}" for vector, count in CASES))
    for env_id in IDS:
        print(f"{env_id:26}" + "".join(f"{microseconds(env_id, *case):14.1f}" for case in CASES), flush=True)
