"""Envs that cost next to nothing, so that a timing shows what a library does with their observations."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

IMAGE = spaces.Box(0, 255, (4, 84, 84), np.uint8)
FIELDS = {"position": spaces.Box(-1, 1, (7,)), "goal": spaces.Box(-1, 1, (3,)), "mode": spaces.Discrete(5)}
OBSERVATIONS = {"Pixels": IMAGE, "Fields": spaces.Dict(FIELDS), "Camera": spaces.Dict(FIELDS | {"camera": IMAGE})}
ACTIONS = {"Discrete": spaces.Discrete(4), "Continuous": spaces.Box(-1, 1, (3,))}


class Slideshow(gym.Env):
    """Shows a few random observations in turn."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012  Stable-Baselines3 asks for it, and never renders.

    def __init__(self, observations, actions, render_mode=None):
        self.observation_space, self.action_space = OBSERVATIONS[observations], ACTIONS[actions]
        self.observation_space.seed(0)
        self.slides = [self.observation_space.sample() for _ in range(7)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.slides[0], {}

    def step(self, action):
        self.time += 1
        return self.slides[self.time % len(self.slides)], float(self.time % 3 == 0), False, False, {}


for observations in OBSERVATIONS:
    for actions in ACTIONS:
        kwargs = {"observations": observations, "actions": actions}
        gym.register(f"{observations}{actions}-v0", Slideshow, max_episode_steps=200, kwargs=kwargs)
