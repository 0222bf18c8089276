"""The envs of the stored runs in ``tests/fixtures``. Those runs must go on opening, so nothing here may change."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SPACES = {
    "flat-uint8": (spaces.Box(0, 255, (6,), np.uint8), spaces.Discrete(3)),
    "float-image": (spaces.Box(0, 1, (8, 8, 3), np.float32), spaces.Box(-1, 1, (1,))),
    "float64": (spaces.Box(990, 1010, (3,), np.float64), spaces.Box(-2, 2, (2,))),
    "half-bounded": (spaces.Box(-1, 1, (2,)), spaces.Box(np.float32([0.5, -np.inf]), np.float32([np.inf, 0.25]))),
    "dict": (
        spaces.Dict(
            [
                ("zone", spaces.Discrete(3)),
                ("grid", spaces.Box(0, 255, (8, 8, 1), np.uint8)),
                ("counts", spaces.Box(0, 255, (2,), np.uint8)),
                ("arm", spaces.Box(-1, 1, (2,), np.float64)),
            ]
        ),
        spaces.Box(-1, 1, (2,)),
    ),
    "masked-pair": (spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])),
}


class Stored(gym.Env):
    """Random observations in episodes of 7 steps. The reward is highest for actions near 1."""

    def __init__(self, case):
        self.observation_space, self.action_space = SPACES[case]
        self.info = {"action_mask": np.int8([1, 1, 1, 0, 1])} if case == "masked-pair" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(self.observation_space), dict(self.info)

    def step(self, action):
        self.time += 1
        reward = -float(np.abs(np.asarray(action) - 1).sum())
        return self.draw(self.observation_space), reward, self.time == 7, False, dict(self.info)

    def draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.draw(part) for key, part in space.items()}
        if isinstance(space, spaces.Discrete):
            return int(self.np_random.integers(space.n))
        return self.np_random.uniform(space.low, space.high).astype(space.dtype)


gym.register("Stored-v0", Stored)
