"""How long controllers that were found in a dream survive in the real game, beside their controls.

python tests/benchmarks/dreams.py [key=value ...] [--seeds 0 1 2 3 4] [--temperatures 0.1 0.5 1.15 1.3] [--episodes 500]

Each seed trains the preset world_model-dodge once. Its model then serves a new search at each other temperature, and
one with the recurrent network's weights as they were before training. Intervals are Student's, at 95%, over the seeds.
"""

import argparse
import tempfile
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace

import gymnasium
import numpy as np
from scipy import stats

import rlframe

ENV_SEED = 1000


def survival(act, options, seed, agent=None):
    """The mean length of the first episode of each of many envs."""
    envs, rows = gymnasium.make_vec("rlframe/Dodge-v0", options.episodes), np.arange(options.episodes)
    obs, alive, total = envs.reset(seed=ENV_SEED + seed)[0], np.ones(options.episodes, bool), 0
    while alive.any():
        obs, reward, terminated, truncated, _ = envs.step(action := act(obs))
        if agent:
            agent.after_step(rows, action, reward)
        total += reward[alive].sum()
        alive &= ~(terminated | truncated)
    return total / options.episodes


class Variants:
    """Looks at the agent before and after its run."""

    def __init__(self, options, seed):
        self.options, self.seed, self.scores = options, seed, {}

    @rlframe.hookimpl
    def rlframe_run_start(self, training):
        self.agent = training.agent
        self.untrained = deepcopy(self.agent.model.dynamics.state_dict())

    def measure(self):
        agent, own = self.agent, self.agent.spec.model.temperature
        self.score(f"temperature {own:g}, the preset", agent)
        for temperature in self.options.temperatures:
            self.score(f"temperature {temperature:g}", self.searched(temperature))
        self.score("untrained recurrent network", self.searched(own, self.untrained))
        rng = np.random.default_rng(self.seed)
        plain = {"random": lambda obs: rng.integers(3, size=len(obs))}
        for action, name in enumerate(["left", "stay", "right"]):
            plain[f"always {name}"] = lambda obs, action=action: np.full(len(obs), action)
        return self.scores | {(name, "real"): survival(act, self.options, self.seed) for name, act in plain.items()}

    def searched(self, temperature, dynamics=None):
        config = self.agent.spec.to_config()
        config["model"]["temperature"] = temperature
        agent = rlframe.build("agent", config).build(self.agent.context)
        agent.model.load_state_dict(self.agent.model.policy_state())
        agent.starts = self.agent.starts
        if dynamics:
            agent.model.dynamics.load_state_dict(dynamics)
        agent.search_in_dream()
        return agent

    def score(self, name, agent):
        """Dreams last as long as the game's time limit here, so that the two scores compare."""
        config = agent.spec.to_config() | {"horizon": gymnasium.spec("rlframe/Dodge-v0").max_episode_steps}
        context = replace(agent.context, num_envs=self.options.episodes, learning=False)
        player = rlframe.build("agent", config | {"episodes": 100}).build(context)
        player.load_state_dict(agent.policy_state())
        player.starts = agent.starts
        self.scores[name, "dream"] = player.dream(player.weights[None])[0]
        self.scores[name, "real"] = survival(
            lambda obs: player.act(obs, explore=False), self.options, self.seed, player
        )


def result(options, seed):
    variants = Variants(options, seed)
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"seed={seed}", f"out={folder}", "threads=1", "eval.episodes=0"]
        rlframe.train("world_model-dodge", fixed + options.overrides, hooks=[variants], progress=False)
    with variants.agent.running():
        scores = variants.measure()
    scores["the preset over random", "ratio"] = list(scores.values())[1] / scores["random", "real"]
    print(f"seed {seed}:", {" ".join(key): round(float(score), 1) for key, score in scores.items()}, flush=True)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--temperatures", type=float, nargs="*", default=[0.1, 0.5, 1.15, 1.3])
    parser.add_argument("--episodes", type=int, default=500, help="real episodes that score a controller")
    options, table = parser.parse_args(), defaultdict(list)
    for seed in options.seeds:
        for key, score in result(options, seed).items():
            table[key].append(score)
    for (name, where), scores in table.items():
        half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else np.nan
        print(f"{name:32}{where:6}{np.mean(scores):7.1f} ± {half:5.1f}   {' '.join(f'{x:.1f}' for x in scores)}")
