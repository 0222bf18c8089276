"""The k-armed testbed (Sutton and Barto, section 2.3). Every pull is an episode."""

import operator
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pydantic import model_validator

from rlframe import Array, InputError, Spec, State, Stateful, option

MAX_MEANS = 100_000_000


class Testbed(Spec):
    """The arms follow from these settings and not from the run's seed, so evaluation meets the same ones."""

    rewards: Literal["gaussian", "bernoulli"] = option("gaussian", "Bernoulli means are drawn evenly from [0,1].")
    arms: int = option(10, "The number of arms.", ge=1, le=1_000_000)
    means: tuple[float, ...] | None = option(None, "The mean of each arm; null draws them.", min_length=1)
    centre: float = option(0, "The mean of the Gaussian means.", ge=-1e9, le=1e9)
    spread: float = option(1, "Their standard deviation.", ge=0, le=1e9)
    noise: float = option(1, "The standard deviation of a Gaussian reward.", ge=0, le=1e9)
    drift: float = option(0, "The standard deviation of the step that every mean takes after a pull.", ge=0, le=1e9)
    problems: int = option(1, "Sets of arms, dealt in turn to the copies of a native vector env.", ge=1, le=1_000_000)
    problem_seed: int = option(0, "Draws the means and their drift.", ge=0)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.rewards == "bernoulli" and not all(0 <= mean <= 1 for mean in self.means or ()):
            raise InputError(("means", "should lie in [0,1] for bernoulli rewards"))
        if self.problems * (len(self.means or ()) or self.arms) > MAX_MEANS:
            raise InputError(("problems", f"times the number of arms should be at most {MAX_MEANS:,}"))
        return self


class Arms(Stateful):
    """``means`` is [problems,k]."""

    transient = ("first",)

    def __init__(self, spec: Testbed, copies: int) -> None:
        self.spec, self.rng = spec, np.random.default_rng(spec.problem_seed)
        if spec.means:
            self.means = np.tile(spec.means, (spec.problems, 1))
        elif spec.rewards == "bernoulli":
            self.means = self.rng.random((spec.problems, spec.arms))
        else:
            self.means = self.rng.normal(spec.centre, spec.spread, (spec.problems, spec.arms))
        self.first = np.arange(copies) % spec.problems * self.means.shape[1]
        self.best = self._best()

    def pull(self, arm: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        """Each copy's reward; how far its arm's mean is below the best, and whether it is a best arm."""
        spec, count = self.spec, self.means.shape[1]
        if arm.shape != self.first.shape or arm.min() < 0 or arm.max() >= count:
            raise ValueError(f"each of {len(self.first)} copies should pull an arm from 0 to {count - 1}")
        mean, bernoulli = self.means.take(self.first + arm), spec.rewards == "bernoulli"
        reward = 1.0 * (rng.random(len(arm)) < mean) if bernoulli else mean + spec.noise * rng.standard_normal(len(arm))
        regret = self.best - mean
        if spec.drift:
            self.means += spec.drift * self.rng.standard_normal(self.means.shape)
            self.means = self.means.clip(0, 1) if bernoulli else self.means
            self.best = self._best()
        return reward, {"regret": regret, "optimal": regret == 0}

    def _best(self) -> Array:
        return np.asarray(self.means.max(axis=1)[self.first // self.means.shape[1]])


class _Saved:
    arms: Arms
    np_random: np.random.Generator

    def state_dict(self) -> State:
        return {"arms": self.arms.state_dict(), "generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.arms.load_state_dict(state["arms"])
        self.np_random.bit_generator.state = state["generator"]


class TestbedEnv(_Saved, gymnasium.Env[Any, Any]):
    def __init__(self, spec: Testbed) -> None:
        if spec.problems > 1:
            raise InputError(("problems", "can be more than 1 only with env.vector=native"))
        self.arms = Arms(spec, 1)
        self.observation_space, self.action_space = spaces.Discrete(1), spaces.Discrete(self.arms.means.shape[1])

    def reset(self, *, seed: int | None = None, options: State | None = None) -> tuple[int, State]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, State]:
        reward, metrics = self.arms.pull(np.array([operator.index(action)]), self.np_random)
        return 0, reward.item(), True, False, {"episode_metrics": {k: float(v[0]) for k, v in metrics.items()}}


class TestbedVectorEnv(_Saved, VectorEnv[Array, Array, Array]):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012 - Gymnasium declares it.

    def __init__(self, spec: Testbed, num_envs: int) -> None:
        self.arms, self.num_envs = Arms(spec, num_envs), num_envs
        self.single_observation_space = spaces.Discrete(1)
        self.single_action_space = spaces.Discrete(self.arms.means.shape[1])
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: State | None = None) -> tuple[Array, State]:
        super().reset(seed=seed)
        return np.zeros(self.num_envs, np.int64), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, State]:
        reward, metrics = self.arms.pull(np.asarray(actions), self.np_random)
        obs, over = np.zeros(self.num_envs, np.int64), np.ones(self.num_envs, bool)
        info = {"episode_metrics": metrics, "_episode_metrics": over}
        return obs, reward, over, ~over, {"final_obs": obs, "_final_obs": over, "final_info": info, "_final_info": over}


def make(
    num_envs: int | None = None, max_episode_steps: int | None = None, render_mode: None = None, **settings: Any
) -> TestbedEnv | TestbedVectorEnv:
    spec = Testbed.from_config(settings)
    return TestbedEnv(spec) if num_envs is None else TestbedVectorEnv(spec, num_envs)
