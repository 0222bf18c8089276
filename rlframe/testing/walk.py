"""An env in any spaces that remembers what was done to it."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.state import State
from rlframe.spaces.description import Space
from rlframe.testing.probes import ACTION_SPACES

Log = list[tuple[Any, bool]]
PLACES, LIMIT = 5, 7
STEPS = 256
"""The length of a run that is not meant to learn anything: past the warm-up, and several updates."""


def plain_spaces(spec: AgentSpec) -> tuple[Space, Space]:
    """The simplest observation and action spaces that an agent claims."""
    kind = next(kind for kind in ACTION_SPACES if kind in spec.usable_actions)
    return spaces.Discrete(PLACES), spaces.Discrete(3) if kind == "discrete" else ACTION_SPACES[kind]


def walk(spec: AgentSpec, observations: Space | None = None, log: Log | None = None) -> "partial[Walk]":
    """A factory of the env, in an agent's plain spaces or with other observations."""
    plain, actions = plain_spaces(spec)
    return partial(Walk, plain if observations is None else observations, actions, False, log)


def observation(space: Space, place: int) -> Any:
    """A different member of the space for each place."""
    if isinstance(space, spaces.Discrete):
        return int(space.start + place % space.n)
    if isinstance(space, spaces.Tuple):
        return tuple(observation(part, place) for part in space.spaces)
    if isinstance(space, spaces.Dict):
        return {key: observation(part, place) for key, part in space.items()}
    assert isinstance(space, spaces.Box)
    share = (place * np.arange(1, space.low.size + 1) % PLACES).reshape(space.shape) / (PLACES - 1)
    return (space.low + share * (space.high - space.low)).astype(space.dtype)


class Walk(gymnasium.Env[Any, Any]):
    """Wanders among a few places. Episodes terminate in the last, or are truncated after a few steps."""

    def __init__(self, observations: Space, actions: Space, masked: bool, log: Log | None) -> None:
        self.observation_space, self.action_space, self.masked = observations, actions, masked
        self.log = [] if log is None else log
        """Each action, and whether its mask allowed it."""
        self.place = self.age = 0
        if observations == spaces.Discrete(PLACES) and isinstance(actions, spaces.Discrete):
            self.P = {place: {a: self._outcomes(place, a) for a in range(actions.n)} for place in range(PLACES)}

    def _outcomes(self, place: int, action: int) -> list[tuple[float, int, float, bool]]:
        return [(1 / PLACES, to, self._reward(place, action), to == PLACES - 1) for to in range(PLACES)]

    def mask(self, place: int) -> Any:
        assert isinstance(self.action_space, spaces.Discrete)
        return (np.arange(self.action_space.n) != place % self.action_space.n).astype(np.int8)

    def _reward(self, place: int, action: Any) -> float:
        return float(np.cos(place + np.sum(action)))

    def _next_place(self, action: Any) -> int:
        return int(self.np_random.integers(PLACES))

    def _seen(self) -> tuple[Any, State]:
        info = {"action_mask": self.mask(self.place)} if self.masked else {}
        return observation(self.observation_space, self.place), info

    def reset(self, *, seed: int | None = None, options: State | None = None) -> tuple[Any, State]:
        super().reset(seed=seed)
        self.place, self.age = int(self.np_random.integers(PLACES - 1)), 0
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, State]:
        forbidden = self.masked and action in self.action_space and not self.mask(self.place)[action]
        self.log.append((action, not forbidden))
        reward = self._reward(self.place, action)
        self.place, self.age = self._next_place(action), self.age + 1
        obs, info = self._seen()
        return obs, reward, self.place == PLACES - 1, self.age >= LIMIT, info

    def set_observation(self, obs: Any) -> None:
        """For agents that use the env as a simulator."""
        space = self.observation_space
        shown = [*(observation(space, place) for place in range(PLACES)), obs]
        *places, wanted = (np.asarray(spaces.flatten(space, one)).tolist() for one in shown)
        self.place = places.index(wanted)

    def state_dict(self) -> State:
        return {"place": self.place, "age": self.age}

    def load_state_dict(self, state: State) -> None:
        self.place, self.age = state["place"], state["age"]
