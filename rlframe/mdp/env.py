"""Any model as a Gymnasium env, single or vector, and the settings from which Gymnasium makes one."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe.arrays import Array
from rlframe.mdp import checks
from rlframe.mdp.layout import Layout
from rlframe.mdp.simulation import Model, Simulation
from rlframe.wiring.documents import plain
from rlframe.wiring.spec import Spec, validate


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


class ModelVectorEnv(Simulation, VectorEnv[Array, Array, Array]):
    """Copies of ``ModelEnv`` that step in one compiled loop, and reset in the step that ends an episode."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012 - Gymnasium declares it.

    def __init__(
        self,
        model: Model,
        num_envs: int,
        *,
        layout: Layout | None = None,
        time_limit: int | None = None,
        change: tuple[int, Model] | None = None,
    ) -> None:
        super().__init__(model, layout, time_limit, change)
        self.num_envs = checks.whole(num_envs, "num_envs", 1)
        self.single_observation_space = spaces.Discrete(self._sampler.observations)
        self.single_action_space = spaces.Discrete(self._sampler.mdp.num_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.state, self.elapsed = np.full(num_envs, -1), np.zeros(num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            raise ValueError("this env resets its copies itself, and takes no reset_mask")
        self.state, self.elapsed[:] = self._sampler.start(self.np_random.random(self.num_envs)), 0
        return self._sampler.first_observation(self.state), self._infos(self.state)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        sampler, count, random = self._sampler, self.num_envs, self.np_random.random
        actions = np.asarray(actions).astype(np.int64, casting="same_kind", copy=False)
        if actions.shape != (count,):
            raise ValueError(f"needs one action for each of {count} envs, not the shape {actions.shape}")
        after, reward, terminated = sampler.step(self.state, actions, random(count))
        self.total_steps += count
        self.elapsed += 1
        self.state, truncated = after.copy(), self.elapsed >= self.time_limit
        seen = after if sampler.emissions is None else sampler.observe(actions, after, random(count))
        over = terminated | truncated
        if not len(ended := over.nonzero()[0]):
            return seen, reward, terminated, truncated, self._infos(after)
        fresh, obs = sampler.start(random(len(ended))), seen.copy()
        self.state[ended], self.elapsed[ended], obs[ended] = fresh, 0, sampler.first_observation(fresh)
        final = {"final_obs": seen, "_final_obs": over, "final_info": self._infos(after), "_final_info": over}
        return obs, reward, terminated, truncated, self._infos(self.state) | final

    def _infos(self, state: Array) -> dict[str, Any]:
        return self._info(state) | {"_action_mask": np.ones(self.num_envs, bool)} if self._masked else {}


class Problem(Spec):
    """Its fields are the env's kwargs. Register ``make`` as both the entry point and the vector entry point."""

    shares_model: ClassVar[bool] = False
    """A promise that the fields settle the model, so that all copies of the env in a process can use one.

    It does not bind a subclass in another module, which may draw its model.
    """

    def sharing_key(self) -> Hashable | None:
        """Copies with equal keys share their model. None gives each its own."""
        promiser = next(cls for cls in type(self).__mro__ if "shares_model" in vars(cls))
        is_promised = self.shares_model and promiser.__module__ == type(self).__module__
        return (type(self), repr(self.model_dump())) if is_promised else None

    @abstractmethod
    def model(self) -> Model: ...

    def layout(self) -> Layout:
        return Layout()

    def change(self) -> tuple[int, Model] | None:
        """After how many steps the model changes, and into what."""
        return None

    def step_limit(self) -> int | None:
        """A limit on episodes that depends on the settings. Give a fixed one at registration instead."""
        return None

    @classmethod
    def make(
        cls,
        num_envs: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> ModelEnv | ModelVectorEnv:
        problem = validate(cls, plain(settings))
        key = problem.sharing_key()
        built = _in_use.get(key) or _Built(problem.model(), problem.layout(), problem.change(), problem.step_limit())
        if key is not None:
            _in_use[key] = built
        limit = min((steps for steps in (built.step_limit, max_episode_steps) if steps is not None), default=None)
        shared: dict[str, Any] = {"layout": built.layout, "time_limit": limit, "change": built.change}
        env: ModelEnv | ModelVectorEnv
        if num_envs is None:
            env = ModelEnv(built.model, render_mode=render_mode, **shared)
        else:
            env = ModelVectorEnv(built.model, num_envs, **shared)
        env.made_from = built
        return env


@dataclass(frozen=True)
class _Built:
    model: Model
    layout: Layout
    change: tuple[int, Model] | None
    step_limit: int | None


_in_use: WeakValueDictionary[Hashable, _Built] = WeakValueDictionary()
"""An entry lasts as long as an env that was made from it."""
