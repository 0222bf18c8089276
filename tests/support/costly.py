"""Envs whose ``info`` an agent can learn from."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Costly(gym.Env):
    """Shows its time and which episode it is in. Action 1 pays 1 and costs 1. Episodes last 2 to 4 steps."""

    observation_space, action_space = spaces.Box(0, np.inf, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.length = 0, int(self.np_random.integers(2, 5))
        return np.float32([0, self.length]), {}

    def step(self, action):
        self.time += 1
        info = {"cost": float(action), "where": np.array([self.time, self.length])}
        return np.float32([self.time, self.length]), float(action), self.time == self.length, False, info


gym.register("Costly-v0", Costly, max_episode_steps=3)
