"""Tiny envs with known behaviour. Configs reach them as ``toy_envs:Name-v0``."""

import itertools
import os

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes 0, 1, 2... in one reused array, pays 1 a step, and terminates after ``length`` steps."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=2):
        self.length, self.array = length, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.array[0] = 0
        return self.array, {}

    def step(self, action):
        self.array += 1
        return self.array, 1, bool(self.array[0] >= self.length), False, {}


class Spaces(gym.Env):
    """Has any spaces, and fails on an action outside its own."""

    def __init__(self, observation_space, action_space, reward=lambda action: 0.0):
        self.observation_space, self.action_space, self.reward = observation_space, action_space, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside {self.action_space}"
        self.time += 1
        return self.observation_space.sample(), self.reward(action), self.time == 5, False, {}


class Walk(gym.Env):
    """A noisy walk on five cells, in episodes of 7 steps. ``fault`` strikes at its step ``at``."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None, at=0, unless=None):
        self.fault, self.at, self.unless, self.steps = fault, at, unless, itertools.count(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = 2, 0
        return self.cell, {}

    def step(self, action):
        self.time += 1
        self.cell = int(np.clip(self.cell + 2 * action - 1 + self.np_random.integers(-1, 2), 0, 4))
        reward = float(self.cell)
        if self.fault == "unrepeatable":
            reward += int.from_bytes(os.urandom(4)) / 2**40
        elif next(self.steps) == self.at and not (self.unless and os.path.exists(self.unless)):  # noqa: PTH110
            if self.fault == "raise":
                raise ConnectionError("the simulator is gone")
            if self.fault == "exit":
                os._exit(1)
            reward = np.nan
        return self.cell, reward, False, self.time == 7, {}


class SavedWalk(Walk):
    """Its cell carries over between episodes, so only its own state can restore it."""

    cell = 2

    def reset(self, *, seed=None, options=None):
        cell = self.cell
        super().reset(seed=seed)
        self.cell, self.time = cell, 100
        return self.cell, {}

    def state_dict(self):
        return {"cell": self.cell}

    def load_state_dict(self, state):
        self.cell = state["cell"]


gym.register("Counter-v0", Counter)
gym.register("Walk-v0", Walk)
gym.register("SavedWalk-v0", SavedWalk, max_episode_steps=9)
