"""A compiled env behind Gymnasium's interfaces, single and vector."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe.arrays import Array, State
from rlframe.compiled.copies import Copies
from rlframe.compiled.definition import CompiledEnv
from rlframe.compiled.draws import streams
from rlframe.compiled.program import Program
from rlframe.errors import InputError


class _Running:
    """What the two share. Each reset takes new streams from ``np_random``."""

    np_random: np.random.Generator

    def __init__(self, rules: CompiledEnv, count: int, time_limit: int | None, render_mode: str | None) -> None:
        self.program = Program(rules)
        self.copies, self._is_reset = Copies(self.program, count, time_limit), False
        if render_mode is not None and not (render_mode == "rgb_array" and rules.defines("render")):
            raise InputError(("render_mode", f"can only be rgb_array, and needs a method {self.program.name}.render"))
        self.render_mode = render_mode
        self.metadata: dict[str, Any] = {"render_modes": ["rgb_array"] * rules.defines("render"), "render_fps": 30}

    def _reset(self, options: dict[str, Any] | None) -> Array:
        if options:
            raise ValueError(f"a compiled env takes no options in reset, but got {', '.join(options)}")
        self._is_reset = True
        return self.program.batch(self.copies.reset(streams(self.np_random, self.copies.count)))

    def _step(self, actions: Array) -> tuple[Array, Array, Array, Array, int, bool]:
        if not self._is_reset:
            raise ResetNeeded("call reset before step, and after an episode has terminated")
        if actions.shape[:1] != (self.copies.count,) or actions.shape[1:] != self.program.action_space.shape:
            wanted = f"{self.copies.count} of the shape {self.program.action_space.shape}"
            raise ValueError(f"needs one action for each env, {wanted}, but they have the shape {actions.shape}")
        is_usual = actions.dtype in (np.int64, np.float32)  # The step is compiled anew for each dtype.
        return self.copies.step(actions if is_usual else actions.astype(np.float64))

    def _pictures(self) -> list[Array]:
        return [self.program.rules.render(state) for state in self.copies.states]

    def state_dict(self) -> State:
        return self.copies.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.copies.load_state_dict(state)
        self._is_reset = True


class CompiledSingleEnv(_Running, gymnasium.Env[Any, Any]):
    def __init__(self, rules: CompiledEnv, time_limit: int | None = None, render_mode: str | None = None) -> None:
        super().__init__(rules, 1, time_limit, render_mode)
        self.observation_space, self.action_space = self.program.observation_space, self.program.action_space

    @property
    def state(self) -> Array:
        return np.asarray(self.copies.states[0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._reset(options)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, *_ = self._step(np.asarray(action)[None])
        self._is_reset = not terminated[0]  # A kernel need not know a step past the end, and checks no index.
        return self.program.batch(obs)[0], reward.item(), terminated.item(), truncated.item(), {}

    def set_observation(self, obs: Any) -> None:
        self.copies.states[:], self._is_reset = self.program.states_of(np.asarray(obs)[None]), True

    def render(self) -> Any:
        return self._pictures()[0] if self.render_mode else None


class CompiledVectorEnv(_Running, VectorEnv[Array, Array, Array]):
    """It resets a copy in the step that ends its episode."""

    def __init__(
        self, rules: CompiledEnv, num_envs: int, time_limit: int | None = None, render_mode: str | None = None
    ) -> None:
        super().__init__(rules, num_envs, time_limit, render_mode)
        self.num_envs, self.metadata["autoreset_mode"] = num_envs, AutoresetMode.SAME_STEP
        self.single_observation_space = self.program.observation_space
        self.single_action_space = self.program.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._reset(options), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        obs, reward, terminated, truncated, ended, _ = self._step(np.asarray(actions))
        info = {}
        if ended:
            info = {"final_obs": self.program.batch(obs.copy()), "_final_obs": terminated | truncated}
            self.copies.begin(self.copies.ended[:ended], obs)
        return self.program.batch(obs), reward, terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._pictures()) if self.render_mode else None
