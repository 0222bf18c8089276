"""Microseconds for GAE on one rollout, against Stable-Baselines3 and Tianshou.

    python tests/benchmarks/gae.py

Each library is timed through the call that its agents make, on its own layout of the same steps,
and their advantages must agree. Tianshou's private kernel is timed too; it leaves out the masking
of terminal values and the targets.
"""

import timeit
from statistics import median

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from tianshou.algorithm.algorithm_base import Algorithm, _gae
from tianshou.data import Batch, VectorReplayBuffer

import rlframe

GAMMA, LAM, ROUNDS = 0.99, 0.95, 7


def contenders(steps, envs):
    """Functions that each return the advantages, [T,N]."""
    rng = np.random.default_rng(0)
    reward, values = rng.standard_normal((steps, envs), np.float32), rng.standard_normal((steps + 1, envs), np.float32)
    ended, never = rng.random((steps, envs)) < 0.01, np.zeros((steps, envs), bool)
    gae = rlframe.build("estimator", {"name": "gae", "lam": LAM})

    def ours():
        rollout = rlframe.Rollout(
            reward=reward, value=values[:-1], next_value=values[1:], terminated=ended, truncated=never
        )
        return gae.estimate(rollout, GAMMA)[0]

    buffer = RolloutBuffer(steps, spaces.Discrete(1), spaces.Discrete(1), "cpu", LAM, GAMMA, envs)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = reward, values[:-1], ended[:-1]
    last_values = torch.tensor(values[-1])

    def sb3():
        buffer.compute_returns_and_advantage(last_values, ended[-1])
        return buffer.advantages

    replay, nothing = VectorReplayBuffer(steps * envs, envs), np.zeros(envs)
    for t in range(steps):
        replay.add(Batch(obs=nothing, act=nothing, rew=reward[t], terminated=ended[t], truncated=never[t]))
    batch, indices = replay.sample(0)
    value, next_value = values[:-1].T.flatten(), values[1:].T.flatten()
    masked, stops = next_value * ~batch.terminated, batch.terminated | (np.arange(steps * envs) % steps == steps - 1)

    def tianshou():
        advantage = Algorithm.compute_episodic_return(batch, replay, indices, next_value, value, GAMMA, LAM)[1]
        return advantage.reshape(envs, steps).T

    def kernel():
        return _gae(value, masked, batch.rew, stops, GAMMA, LAM).reshape(envs, steps).T

    return {"rlframe": ours, "sb3": sb3, "tianshou": tianshou, "tianshou's kernel": kernel}


def main():
    for shape in (2048, 1), (128, 1024):
        functions = contenders(*shape)
        for function in functions.values():
            np.testing.assert_allclose(function(), functions["rlframe"](), atol=1e-4)
        times = {name: [] for name in functions}
        for _ in range(ROUNDS):
            for name, function in functions.items():
                times[name].append(timeit.timeit(function, number=20) / 20 * 1e6)
        print("{}x{}".format(*shape))
        for name, values in times.items():
            print(f"  {name:18} {median(values):9,.1f} µs  {median(values) / median(times['rlframe']):7.2f}x")


if __name__ == "__main__":
    main()
