"""What agents with a memory learn on tasks that need one, and what the same agents learn without.

python tests/benchmarks/memory_learning.py [TASK ...] [--seeds 200 201 202 203 204] [--reach] [--set key=value ...]

The last policy of each run plays new episodes. With --reach, Pendulum stops at its first evaluation of −200 or more.
The task popgym needs `pip install popgym`.
"""

import argparse
import tempfile
import time
from statistics import fmean, stdev

import gymnasium

import rlframe


def hiding(env, *hidden):
    return {"id": env, "wrappers": [{"name": "rlframe_plugins.envs.partial:HideCoordinates", "hidden": list(hidden)}]}


def recall(delay):
    return {"id": "rlframe/Recall-v0", "kwargs": {"delay": delay}}


TIGER = {"gamma": 0.95, "estimator": {"name": "gae", "lam": 0.6}, "entropy_weight": 0.01}
TASKS = {  # The env, the agent, its options, the steps, and the episodes to play.
    "ppo-recall": (recall(30), "ppo", {}, 93_000, 1000),
    "dqn-recall": (recall(10), "dqn", {}, 22_000, 1000),
    "sac-recall": (recall(10), "sac", {}, 11_000, 1000),
    "tiger": ("rlframe/Tiger-v0", "ppo", TIGER, 300_000, 1500),
    "cartpole": (hiding("CartPole-v1", 1, 3), "ppo", {}, 100_000, 100),
    "pendulum": (hiding("Pendulum-v1", 2), "sac", {}, 30_000, 100),
    "popgym": ("popgym:popgym-RepeatPreviousEasy-v0", "ppo", {}, 300_000, 100),
}
REACH = {"steps": 100_000, "eval": {"episodes": 30, "every": 2000, "target_return": -200}}


def tiger_value(run, episodes, gamma=0.95):
    """The discounted return. Each reward is replaced by its mean under the exact belief, which leaves less noise."""
    from rlframe_plugins.envs.tiger import Tiger

    policy, env, model, values = rlframe.load_policy(run.path), gymnasium.make("rlframe/Tiger-v0"), Tiger().model(), []
    for seed in range(episodes):
        (obs, _), belief, total = env.reset(seed=seed), model.mdp.start, 0.0
        policy.reset()
        for t in range(env.spec.max_episode_steps):
            action = policy(obs)
            total += gamma**t * (belief @ model.mdp.rewards)[action]
            obs = env.step(action)[0]
            belief = model.update_belief(belief, action, obs)
        values.append(total)
    return values


def result(task, seed, overrides, reach):
    env, agent, options, steps, episodes = TASKS[task]
    config = {"env": env, "agent": {"name": agent, "memory": "gru", **options}, "steps": steps, "seed": seed}
    config |= {"threads": 1, "eval": {"episodes": 0}}
    if reach and task == "pendulum":
        config |= REACH
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = rlframe.train(config | {"out": folder}, overrides, progress=False)
        seconds = time.process_time() - began
        if task == "tiger":
            returns = tiger_value(run, episodes)
        else:
            returns = rlframe.evaluate(run, episodes=episodes, seed=1000).returns
    error = stdev(returns) / len(returns) ** 0.5
    spent = f"{run.steps:,} steps and {seconds:.0f} s of one core"
    print(f"{task} seed {seed}: {fmean(returns):.4g} ± {error:.2g}, after {spent}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(200, 205))
    parser.add_argument("--reach", action="store_true")
    parser.add_argument("--set", nargs="+", default=[], help="overrides, such as agent.memory=null")
    options = parser.parse_args()
    for task in options.tasks or TASKS:
        for seed in options.seeds:
            result(task, seed, options.set, options.reach)
