import warnings
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import flatdim
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlframe import Array, InputError, missing_extra, option
from rlframe.vectors import EnvFactory, cores
from rlframe_plugins.vectors.sync import Sync
from rlframe_plugins.vectors.time_limit import TimeLimit

SET_ELSEWHERE = {
    "seed": "it comes from the run's seed",
    "env_seed": "it comes from the run's seed",
    "num_envs": "set env.num_envs",
    "batch_size": "all the envs step together",
    "num_threads": "set env.vector.threads",
    "max_episode_steps": "set env.max_episode_steps",
    "reward_clip": "the game's score would be lost; use the wrapper ClipReward",
}


class Envpool(Sync):
    """In EnvPool's C++ versions of Gymnasium's envs and Atari, on threads. Needs the envpool extra."""

    vector_wrappers = True
    evaluation_width = 64

    threads: int | None = option(None, "null is one for each core. Results do not depend on it.", ge=1, le=1024)

    def make(self, factory: EnvFactory, count: int) -> VectorEnv | None:
        if factory.make and factory.scoring:  # A run's policy on another env.
            return None
        if factory.make:
            raise InputError(("vector", "envpool needs an id, not a factory"))
        if not find_spec("envpool"):
            raise InputError(("vector", missing_extra("envpool")))
        import envpool

        spec, options = factory.registration, factory.kwargs
        task, home = spec.id.removeprefix("ALE/"), str(spec.entry_point).partition(".")[0]
        if home not in ("gymnasium", "ale_py") or task not in envpool.list_all_envs():
            raise InputError(("vector", f"EnvPool has no version of {spec.id}; use sync or subprocess"))
        if problems := [
            (f"kwargs.{key}", f"is refused: {why}") for key, why in SET_ELSEWHERE.items() if key in options
        ]:
            raise InputError(*problems)
        if home == "ale_py":
            options = _atari_options(spec.kwargs, options)
        options |= {"num_envs": count, "num_threads": min(self.threads or cores(), count)}
        if limit := factory.config.max_episode_steps or spec.max_episode_steps:
            options["max_episode_steps"] = limit + 1  # It would not report a termination in the limit's own step.
        pool = Pool(task, options, replace(spec, max_episode_steps=limit))
        if home == "gymnasium":
            pool.take_spaces_of(spec)
        return TimeLimit(pool, limit) if limit else pool


def _without_warnings() -> AbstractContextManager[None]:
    """Gymnasium warns whenever EnvPool makes a space, whose bounds it gives in another dtype."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def _atari_options(registered: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The id's settings in EnvPool's words. Its own defaults differ: it has no sticky actions."""
    options = {key: value for key, value in registered.items() if key != "game"} | given
    options.setdefault("frame_skip", options.pop("frameskip"))
    options["max_episode_steps"] = options.pop("max_num_frames_per_episode") // options["frame_skip"]
    return options


class Pool(VectorEnv):
    """EnvPool as a Gymnasium vector env. It takes its seed only when it is made, so a seeded reset makes it anew."""

    pool: Any
    obs: Array

    def __init__(self, task: str, options: dict[str, Any], spec: EnvSpec) -> None:
        import envpool

        self.task, self.options, self.spec, self.num_envs = task, options, spec, options["num_envs"]
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        described = envpool.make_spec(task, **self.options)
        with _without_warnings():
            self._set_spaces(described.gymnasium_observation_space, described.gymnasium_action_space)

    def take_spaces_of(self, spec: EnvSpec) -> None:
        """So that a policy fits Gymnasium's env too. EnvPool gives other dtypes, and wrong bounds for Box2D."""
        with closing(gymnasium.make(spec)) as env:
            own, usual = self.single_observation_space, env.observation_space
            alike = (own.shape, flatdim(own)) == (usual.shape, flatdim(usual))  # An option may change the size.
            self._set_spaces(usual if alike else own, env.action_space)

    def _set_spaces(self, observation: gymnasium.Space[Any], action: gymnasium.Space[Any]) -> None:
        self.single_observation_space, self.single_action_space = observation, action
        self.observation_space = batch_space(observation, self.num_envs)
        self.action_space = batch_space(action, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        import envpool

        if options:
            rows = np.flatnonzero(options["reset_mask"])
            self.obs = self.obs.copy()
            self.obs[rows] = self.pool.reset(rows)[0]
            return self.obs, {}
        if seed is not None:
            self.pool = envpool.make_gymnasium(self.task, seed=seed, **self.options)
        with _without_warnings():
            self.obs, info = self.pool.reset()
        return self.obs, info

    def step(self, actions: Array) -> Any:
        self.obs, *_ = result = self.pool.step(actions)
        return result

    def close_extras(self, **kwargs: Any) -> None:
        self.pool = None  # Its threads end with the object.
