"""Tasks that need a memory: cue and recall, which importing this registers, and any env with coordinates hidden."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe import Array, InputError, Spec, State, option


class _Settings(Spec):
    delay: int = option(10, "Steps from the cue to the question.", ge=1, le=10**6)
    cues: int = option(2, "How many different cues there are.", ge=2, le=1000)


class Recall(gymnasium.Env[Array, Any]):
    """The first observation shows a cue. ``delay`` steps later the agent is asked for it, and the episode ends.

    An observation is the cue, one-hot, and then a 1 if this is the question. The right answer pays 1 and any other 0,
    so the mean return is the share recalled, and chance is 1/``cues``. Other actions have no effect.
    """

    def __init__(self, **settings: Any) -> None:
        checked = _Settings.from_config(settings)
        self.delay, self.cues = checked.delay, checked.cues
        self.observation_space, self.action_space = spaces.Box(0, 1, (self.cues + 1,)), spaces.Discrete(self.cues)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(self.cues)), 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        asked = self.time == self.delay
        self.time += 1
        return self._observation(), float(asked and action == self.cue), asked, False, {}

    def state_dict(self) -> State:
        return {"cue": self.cue, "time": self.time}

    def load_state_dict(self, state: State) -> None:
        self.cue, self.time = state["cue"], state["time"]

    def _observation(self) -> Array:
        obs = np.zeros(self.cues + 1, np.float32)
        obs[self.cue], obs[-1] = self.time == 0, self.time == self.delay
        return obs


class HideCoordinates(gymnasium.ObservationWrapper[Array, Any, Array], gymnasium.utils.RecordConstructorArgs):
    """Takes the coordinates ``hidden`` out of a vector observation, such as CartPole's velocities, [1,3]."""

    def __init__(self, env: gymnasium.Env[Array, Any], hidden: Sequence[int]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, hidden=hidden)
        super().__init__(env)
        space = env.observation_space
        if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
            raise InputError(f"HideCoordinates needs a Box with one axis, but the observations are {space!s:.120}")
        size = space.shape[0]
        if np.ndim(hidden) != 1 or not all(type(np.asarray(x).item()) is int and -size <= x < size for x in hidden):
            raise InputError(("hidden", f"should be a list of coordinates from 0 to {size - 1}, but is {hidden!r:.80}"))
        self.kept = np.delete(np.arange(size), list(hidden))
        if not len(self.kept):
            raise InputError(("hidden", "names every coordinate; at least one must be left"))
        self.observation_space = spaces.Box(space.low[self.kept], space.high[self.kept], dtype=space.dtype.type)

    def observation(self, observation: Array) -> Array:
        return np.asarray(observation)[self.kept]


gymnasium.register("rlframe/Recall-v0", f"{__name__}:Recall")
