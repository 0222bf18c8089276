"""Any model as a Gymnasium env."""

import operator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.mdp.layout import Layout
from rlframe.mdp.simulation import Model, Simulation


class ModelEnv(Simulation, gymnasium.Env[Any, Any]):
    """Observes the state, or a POMDP's observation. ``info["action_mask"]`` is given if the model has one.

    ``change`` is a number of steps, counted over all episodes, and the model that holds from then on.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 - Gymnasium declares it.

    def __init__(
        self,
        model: Model,
        *,
        layout: Layout | None = None,
        time_limit: int | None = None,
        change: tuple[int, Model] | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(model, layout, time_limit, change)
        self.observation_space = spaces.Discrete(self._sampler.observations)
        self.action_space = spaces.Discrete(self._sampler.mdp.num_actions)
        self.render_mode = render_mode
        self.state, self.elapsed = -1, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        state = self._sampler.start(self.np_random.random(1))
        self.state, self.elapsed = int(state[0]), 0
        return int(self._sampler.first_observation(state)[0]), self._info(self.state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        sampler, action = self._sampler, operator.index(action)
        drawn = sampler.step(np.array([self.state], np.int64), np.array([action], np.int64), self.np_random.random(1))
        state, reward, terminated = (column.item() for column in drawn)
        self.state, self.elapsed, self.total_steps = state, self.elapsed + 1, self.total_steps + 1
        seen = state if sampler.emissions is None else int(sampler.observe(action, state, self.np_random.random()))
        return seen, reward, terminated, self.elapsed >= self.time_limit, self._info(state)

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return None
        if self.layout.grid is None:
            return f"state {self.layout.state(self.state)}"
        marks = {**self.layout.marks, self.state: "@"}
        cells = np.arange(np.prod(self.layout.grid)).reshape(self.layout.grid)
        return "\n".join("".join(marks.get(cell, ".") for cell in row) for row in cells)
