"""Any model as a native Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe.arrays import Array
from rlframe.mdp import checks
from rlframe.mdp.layout import Layout
from rlframe.mdp.simulation import Model, Simulation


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
