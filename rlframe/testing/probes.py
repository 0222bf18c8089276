"""Tiny envs in which one part of an agent decides which action is best."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.interfaces.agent import ActionKind
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State

End = Literal["", "terminated", "truncated", "both"]


class Dilemma(NamedTuple):
    """One action pays ``now`` and leads to a state whose next step pays ``later``. The other pays the opposite.

    Both take equally many steps, so an entropy bonus favours neither.
    """

    now: float
    later: float
    end: End
    """How the episode ends with the choice itself, if it does."""
    cause: str
    """What is probably wrong with an agent that prefers the worse action."""
    next_episode: bool = False
    """Whether ``later`` is paid by the first step of the next episode, where it should not count."""

    def worth(self, gamma: float) -> float:
        counts = self.end in ("", "truncated") and not self.next_episode
        return self.now + gamma * self.later * counts


@dataclass
class Probe:
    """Each choice is posed in several states, with the actions swapped in every other, so no constant policy passes.

    States 0 to ``posed`` − 1 hold the choices. Then come two states for each, which pay ±later, and one that pays 0.
    """

    choices: tuple[Dilemma, ...]
    copies: int = 2
    gamma: float = 0.5
    rows: list[tuple[Dilemma, int]] = field(init=False)

    def __post_init__(self) -> None:
        self.rows = [(choice, (-1) ** copy) for choice in self.choices for copy in range(self.copies)]
        self.posed = len(self.rows)
        self.payments = [sign * choice.later for choice in self.choices for sign in (1, -1)] + [0.0]
        self.states = self.posed + len(self.payments)
        # A state that is seen only as a final observation would have no learned value to misuse or to use.
        also = [self.paying(c, sign) for c in self.choices for sign in (1, -1) if c.end and c.later]
        self.starts = [*range(self.posed), *(() if any(c.next_episode for c in self.choices) else also)]
        self.starts += [self.states - 1] * any(c.next_episode for c in self.choices)

    def paying(self, choice: Dilemma, sign: int) -> int:
        return self.posed + 2 * self.choices.index(choice) + (sign < 0)

    def outcome(self, state: int, direction: int) -> tuple[int, float, End, int | None]:
        """The successor, the reward, the kind of end, and the state in which the next episode has to start."""
        if state >= self.posed:
            return self.states - 1, self.payments[state - self.posed], "terminated", None
        choice, flip = self.rows[state]
        paying, reward = self.paying(choice, flip * direction), flip * direction * choice.now
        if choice.next_episode:
            return self.states - 1, reward, choice.end, paying
        return paying, reward, choice.end, None

    def values(self) -> Array:
        """V of every state under the policy that always takes the direction +1."""
        return np.array([flip * choice.worth(self.gamma) for choice, flip in self.rows] + self.payments)


ACTION_SPACES: dict[ActionKind, spaces.Space[Any]] = {
    "discrete": spaces.Discrete(2),
    "multi_discrete": spaces.MultiDiscrete([2, 2]),
    "bounded": spaces.Box(-1, 1, (2,)),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
}
ONE_COORDINATE: dict[ActionKind, spaces.Space[Any]] = {
    "discrete": spaces.Discrete(2),
    "multi_discrete": spaces.MultiDiscrete([2]),
    "bounded": spaces.Box(-1, 1, (1,)),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
}
"""With these the same steps tell more."""


def leanings(action: Any, space: spaces.Space[Any]) -> Array:
    """How far each coordinate leans to the direction +1. The second counts the other way, so the two must differ."""
    if isinstance(space, spaces.Discrete):
        return np.array([1.0 if action == space.n - 1 else -1.0])
    coordinates = np.asarray(action, np.float64)
    return np.asarray(
        (coordinates if isinstance(space, spaces.Box) else 2 * coordinates - 1) * [1, -1][: len(coordinates)]
    )


class ProbeEnv(gymnasium.Env[Any, Any]):
    """A continuous action between ±``reach`` mixes the two directions.

    It also costs its square, so the best one is ±``reach``, and a squashed policy is never driven into saturation.
    """

    def __init__(self, probe: Probe, action_space: spaces.Space[Any], reach: float = 0.5) -> None:
        self.probe, self.reach, self.cost = probe, reach, 0.125 * isinstance(action_space, spaces.Box)
        self.observation_space, self.action_space = spaces.Discrete(probe.states), action_space
        self.state = 0
        self.forced: int | None = None
        if isinstance(action_space, spaces.Discrete):
            self.P = {s: {a: [self._entry(s, a)] for a in range(action_space.n)} for s in range(probe.states)}

    def _entry(self, state: int, action: int) -> tuple[float, int, float, bool]:
        successor, reward, end, _ = self.probe.outcome(state, int(leanings(action, self.action_space)[0]))
        return 1.0, successor, reward, end in ("terminated", "both")

    def reset(self, *, seed: int | None = None, options: State | None = None) -> tuple[int, State]:
        super().reset(seed=seed)
        starts = self.probe.starts
        self.state = starts[int(self.np_random.random() * len(starts))] if self.forced is None else self.forced
        self.forced = None
        return self.state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, State]:
        coordinates = [x / self.reach for x in leanings(action, self.action_space).tolist()]
        lean = sum(min(max(x, -1), 1) for x in coordinates) / len(coordinates)
        posed = self.state < self.probe.posed
        direction = 1 if 2 * self.np_random.random() - 1 < lean else -1
        self.state, reward, end, self.forced = self.probe.outcome(self.state, direction)
        if posed:
            reward = reward * direction * lean - self.cost * sum(x * x for x in coordinates) / len(coordinates)
        return self.state, reward, end in ("terminated", "both"), end in ("truncated", "both"), {}

    def state_dict(self) -> State:
        return {"state": self.state, "forced": self.forced}

    def load_state_dict(self, state: State) -> None:
        self.state, self.forced = state["state"], state["forced"]


class Arms(gymnasium.Env[Any, Any]):
    """A bandit with three arms that pay 0 or 1."""

    def __init__(self, best: int) -> None:
        self.observation_space, self.action_space, self.best = spaces.Discrete(1), spaces.Discrete(3), best

    def reset(self, *, seed: int | None = None, options: State | None = None) -> tuple[int, State]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, State]:
        return 0, float(self.np_random.random() < (0.95 if action == self.best else 0.05)), True, False, {}
