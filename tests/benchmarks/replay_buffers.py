"""The memory that a full replay buffer takes, and prioritised sampling against Tianshou's.

    python tests/benchmarks/replay_buffers.py {halfcheetah,atari,speed,tenfold}

The transitions are random numbers in the shapes of those envs. Memory is the growth of the process's
resident size. Speed needs the tianshou package.
"""

import argparse
import time
from statistics import median

import numpy as np
import psutil
from gymnasium.spaces import Box, Discrete

import rlframe
from rlframe.spaces import Actions, Observations

MILLION = 1_000_000
HALFCHEETAH = Box(-np.inf, np.inf, (17,), np.float64), Box(-1, 1, (6,))
ATARI = Box(0, 255, (4, 84, 84), np.uint8), Discrete(6)


def filled(name, capacity, spaces, steps, num_envs, episode):
    observations, actions, rng = Observations(spaces[0]), Actions(spaces[1]), np.random.default_rng(0)
    settings = {"num_envs": num_envs, "steps": steps, "seed": np.random.SeedSequence(0)}
    context = rlframe.Context(observations=observations, actions=actions, **settings)
    buffer = rlframe.build("buffer", {"name": name, "capacity": capacity}).build(context)
    fresh = rng.integers(256, size=(7, num_envs, *observations.shape)).astype(observations.dtype)
    obs, action, no = fresh[0], actions.random(rng, num_envs), np.zeros(num_envs, bool)
    for step in range(1, steps // num_envs + 1):
        new, over = fresh[step % len(fresh)], step % episode == 0
        next_obs = np.concatenate([obs[:, 1:], new[:, :1]], axis=1) if spaces is ATARI else new
        buffer.add(rlframe.Transition(obs, action, rng.random(num_envs), next_obs, no, no | over, np.arange(num_envs)))
        obs = new if over else next_obs
    return buffer


def memory(capacity, spaces, num_envs, episode):
    """Filled, and then a fifth of the way round again."""
    for name in "replay", "prioritized":
        filled(name, 100, spaces, 200, 1, episode).sample(1, 1)  # Loads the compiled loops.
        before = psutil.Process().memory_info().rss
        buffer = filled(name, capacity, spaces, capacity * 6 // 5, num_envs, episode)
        print(f"{name}: {len(buffer):,} transitions in {(psutil.Process().memory_info().rss - before) / 1e6:.0f} MB")
        del buffer


def speed():
    from tianshou.data import Batch, PrioritizedReplayBuffer

    rng, ours = np.random.default_rng(0), filled("prioritized", MILLION, HALFCHEETAH, MILLION, 100, 1000)
    peer, no = PrioritizedReplayBuffer(MILLION, alpha=0.6, beta=0.4), np.zeros(MILLION, bool)
    obs, action = rng.random((MILLION, 17), np.float32), rng.random((MILLION, 6), np.float32)
    peer.set_batch(
        Batch(obs=obs, act=action, rew=rng.random(MILLION), terminated=no, truncated=no, done=no, obs_next=obs.copy())
    )
    peer._size = MILLION  # Adding them one by one would take minutes.
    for update in ours.prioritize, peer.update_weight:
        update(np.arange(MILLION), rng.random(MILLION))
    contenders = {
        "rlframe": lambda errors: ours.prioritize(ours.sample(len(errors), 0.99).slot, errors),
        "tianshou": lambda errors: peer.update_weight(peer.sample(len(errors))[1], errors),
    }
    for size in 32, 256:
        times = {name: [] for name in contenders}
        for errors in rng.random((15, 100, size), np.float32):
            for name, contender in contenders.items():
                began = time.perf_counter()
                for row in errors:
                    contender(row)
                times[name].append((time.perf_counter() - began) / len(errors) * 1e6)
        own, theirs = map(median, times.values())
        print(f"batch {size}: rlframe {own:.0f} µs, tianshou {theirs:.0f} µs, {theirs / own:.1f}x (target 2x)")


def tenfold():
    errors = np.random.default_rng(0).random((1000, 256), np.float32)
    for name in "replay", "prioritized":
        for capacity in MILLION, 10 * MILLION:
            buffer, times = filled(name, capacity, HALFCHEETAH, capacity, 1000, 1000), []
            for row in errors:
                began = time.perf_counter()
                buffer.prioritize(buffer.sample(len(row), 0.99).slot, row)
                times.append(time.perf_counter() - began)
            print(f"{name}, {capacity:,} transitions: {1e6 * median(times):.0f} µs a batch of 256", flush=True)


if __name__ == "__main__":
    jobs = {
        "halfcheetah": lambda: memory(MILLION, HALFCHEETAH, num_envs=100, episode=1000),
        "atari": lambda: memory(100_000, ATARI, num_envs=1, episode=200),
        "speed": speed,
        "tenfold": tenfold,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
