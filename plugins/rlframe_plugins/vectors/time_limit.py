"""A time limit for vector envs whose own is wrong."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper


class TimeLimit(VectorWrapper):
    """Truncates as Gymnasium's wrapper of single envs does. The caller resets ended envs, through ``reset_mask``."""

    def __init__(self, env: VectorEnv, steps: int) -> None:
        super().__init__(env)
        self.steps, self.lengths = steps, np.zeros(env.num_envs, np.int64)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self.lengths[(options or {}).get("reset_mask", slice(None))] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        self.lengths += 1
        return obs, reward, terminated, truncated | (self.lengths >= self.steps), info
