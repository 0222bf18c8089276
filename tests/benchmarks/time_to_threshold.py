"""Seconds from process start until a policy reaches its task's threshold, against SB3 with RL Zoo's settings.

    python tests/benchmarks/time_to_threshold.py [PRESET ...] [--seeds 0 1 2 3 4]

Every run is a fresh process. At fixed intervals its clock stops, and its policy plays the same 20 episodes without
exploration. The result is the clock at the first mean return that reaches the threshold. An SB3 run is given up
at four times rlframe's median, and uses the thread count at which a short trial is faster.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median
from typing import NamedTuple

EPISODES = 20
FIRST_EPISODE_SEED = 1000
PATIENCE = 4
TRIAL = 10
"""The least seconds of a trial of a thread count."""


class Task(NamedTuple):
    env: str
    threshold: float
    every: int
    """Steps between evaluations, on both sides."""
    peer_class: str
    peer_envs: int
    peer_steps: int
    peer_options: dict


def falling(start):
    return lambda remaining: start * remaining


PPO_CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
PPO_CARTPOLE |= {"learning_rate": falling(1e-3), "clip_range": falling(0.2)}
PPO_LANDER = {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
DQN_CARTPOLE = {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
DQN_CARTPOLE |= {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
DQN_CARTPOLE |= {"exploration_fraction": 0.16, "exploration_final_eps": 0.04, "policy_kwargs": {"net_arch": [256, 256]}}
TASKS = {
    "ppo-cartpole": Task("CartPole-v1", 475, 1024, "PPO", 8, 100_000, PPO_CARTPOLE),
    "ppo-lunarlander": Task("LunarLander-v3", 200, 16_384, "PPO", 16, 1_000_000, PPO_LANDER),
    "dqn-cartpole": Task("CartPole-v1", 475, 1024, "DQN", 1, 50_000, DQN_CARTPOLE),
    "sac-pendulum": Task("Pendulum-v1", -200, 512, "SAC", 1, 20_000, {"learning_rate": 1e-3}),
}


class Referee:
    """Lives in a contender's process, and prints a line for each evaluation."""

    def __init__(self, task, began):
        self.task, self.began, self.due = task, began, task.every

    def look(self, step, act):
        if step < self.due:
            return
        seconds = time.monotonic() - self.began
        print(json.dumps({"step": step, "seconds": seconds, "return": self.mean_return(act)}), flush=True)
        self.due = (step // self.task.every + 1) * self.task.every
        self.began = time.monotonic() - seconds

    def mean_return(self, act):
        import gymnasium
        import numpy as np

        playing = {index: gymnasium.make(self.task.env) for index in range(EPISODES)}
        obs = np.stack([env.reset(seed=FIRST_EPISODE_SEED + index)[0] for index, env in playing.items()])
        total = 0.0
        while playing:
            actions = act(obs)
            for index, env in list(playing.items()):
                obs[index], reward, terminated, truncated, _ = env.step(actions[index])
                total += float(reward)
                if terminated or truncated:
                    playing.pop(index).close()
        return total / EPISODES


def train_ours(preset, seed, referee, folder):
    import rlframe

    def act(training, obs):
        return training.context.actions.decode(training.agent.act(obs, explore=False))

    class Watch:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            referee.look(training.step, partial(act, training))

    fixed = {"seed": seed, "out": folder, "eval.episodes": 0, "log_every": min(referee.task.every, 1024)}
    rlframe.train(preset, fixed, hooks=[Watch()], progress=False)


def train_peer(task, seed, referee, threads):
    import stable_baselines3
    import torch
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    env = make_vec_env(task.env, task.peer_envs, seed=seed)
    model = getattr(stable_baselines3, task.peer_class)("MlpPolicy", env, seed=seed, device="cpu", **task.peer_options)

    class Watch(ConvertCallback):
        def _on_rollout_start(self):  # The policy has just learned from all the steps so far.
            referee.look(model.num_timesteps, lambda obs: model.predict(obs, deterministic=True)[0])

    model.learn(task.peer_steps, Watch(None))


def contend(preset, seed, threads, began, folder):
    referee = Referee(TASKS[preset], began)
    if threads:
        train_peer(referee.task, seed, referee, threads)
    else:
        train_ours(preset, seed, referee, folder)


def run_until(stop, preset, seed, threads=None):
    """The evaluations of a fresh process, up to the first that `stop` accepts. With `threads` it runs SB3."""
    evaluations = []
    with tempfile.TemporaryDirectory() as folder:
        job = json.dumps([preset, seed, threads, time.monotonic(), folder])
        with subprocess.Popen([sys.executable, __file__, "--contend", job], stdout=subprocess.PIPE) as process:
            for line in process.stdout:
                evaluations.append(json.loads(line))
                if stop(evaluations[-1]):
                    process.kill()
                    return evaluations
    if process.returncode:
        sys.exit(f"{preset} failed on seed {seed}")
    return evaluations


def peer_rate(preset, threads):
    """SB3's steps a second in a short trial, from its first evaluation on."""
    every = TASKS[preset].every
    first, *_, last = run_until(lambda seen: seen["step"] > every and seen["seconds"] > TRIAL, preset, 0, threads)
    rate = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
    print(f"  sb3, threads={threads}: {rate:,.0f} steps/s, first evaluation at {first['seconds']:.1f} s", flush=True)
    return rate


def race(preset, seed, threads=None, limit=math.inf):
    """Seconds to the threshold; infinite if the run ends or is given up before."""
    threshold = TASKS[preset].threshold
    last = run_until(lambda seen: seen["return"] >= threshold or seen["seconds"] > limit, preset, seed, threads)[-1]
    reached = last["return"] >= threshold
    words = f"{'reached' if reached else 'not reached'} after {last['seconds']:.1f} s and {last['step']:,} steps"
    print(f"  {'sb3' if threads else 'rlframe'}, seed {seed}: {words} (return {last['return']:.0f})", flush=True)
    return last["seconds"] if reached else math.inf


def compare(preset, seeds):
    print(preset, flush=True)
    ours = median(race(preset, seed) for seed in seeds)
    threads, limit = max((1, 2), key=partial(peer_rate, preset)), PATIENCE * ours
    theirs = median(race(preset, seed, threads, limit) for seed in seeds)
    # A run that was given up might have reached the threshold at any time after the limit.
    bound, theirs = "more than " * (theirs > limit), min(theirs, limit)
    print(f"  medians: rlframe {ours:.1f} s, sb3 {bound}{theirs:.1f} s, which is {bound}{theirs / ours:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("presets", nargs="*", metavar="PRESET", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--contend", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        contend(*options.contend)
    else:
        for preset in options.presets or TASKS:
            compare(preset, options.seeds)
