"""Single envs, stepped in turn in this process."""

import math
from collections import deque
from operator import add
from typing import Any

import numpy as np

from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.run.envs.batch import REPLAY_LIMIT, EnvFailure, Envs, Episodes, refuse_repeats
from rlframe.run.envs.own_state import generator_state, has_own_state, load_own_state, save_own_state
from rlframe.run.factory import Env
from rlframe.run.layers import time_limit
from rlframe.run.seeds import branch, reset_seed
from rlframe.spaces import Actions, Observations

_PLAIN = (int, float, np.float64)


def _column(values: tuple[Any, ...], dtype: type) -> Array:
    """One value for each env. Envs that compute with arrays often return some as arrays of one element."""
    try:
        return np.array(values, dtype).reshape(len(values))
    except ValueError:
        return np.array([np.ravel(value).item() for value in values], dtype)


class LocalEnvs(Envs):
    """An env that saves itself is seeded once. Any other gets a seed for each episode, so that the
    seed and the actions since then restore it."""

    def __init__(self, envs: list[Env], observations: Observations, actions: Actions, first: int = 0) -> None:
        super().__init__(len(envs), observations, actions, first)
        refuse_repeats(envs)
        self.members = envs
        self.envs, self.own_state, self.time_limit = envs, has_own_state(envs[0]), time_limit(envs[0])
        self._everything = np.ones(actions.n, bool)
        self._floats = observations.dtype.kind == "f"

    def reset(self, seed: np.random.SeedSequence) -> None:
        self.rngs = [np.random.default_rng(branch(seed, row)) for row in self.rows.tolist()]
        self.seeds = [reset_seed(rng) for rng in self.rngs]
        self.clock, self.started, self.returns = 0, [0] * self.num_envs, [0.0] * self.num_envs
        self.log: deque[Array] = deque(maxlen=0 if self.own_state else REPLAY_LIMIT)
        self.obs = np.zeros((self.num_envs, *self.observations.shape), self.observations.dtype)
        for index, episode_seed in enumerate(self.seeds):
            self._begin(index, episode_seed)

    def _begin(self, index: int, seed: int | None) -> None:
        """Start an episode, writing into ``obs`` and ``mask``, which nobody else has seen yet."""
        try:
            raw, info = self.envs[index].reset(seed=seed)
            self.obs[index] = self.observations.encode([raw])[0]
            if self.mask is None and self.clock == 0 and self._offers_masks(info):
                self.mask = np.ones((self.num_envs, self.actions.n), bool)
            if self.mask is not None:
                self.mask[index] = self._masks([info])[0]
        except Exception as error:
            raise EnvFailure.of(error, self.rows[index]) from error
        self._check_finite("observation", self.obs)
        self.started[index], self.returns[index] = self.clock, 0.0

    def _begin_next(self, index: int) -> None:
        if not self.own_state:
            self.seeds[index] = reset_seed(self.rngs[index])
        self._begin(index, None if self.own_state else self.seeds[index])

    def _masks(self, infos: Any) -> Array:
        return self._as_mask([info.get("action_mask", self._everything) for info in infos])

    def step(self, action: Array) -> Transition:
        self._check_action(action)
        results: list[tuple[Any, ...]] = []
        try:
            for env, ready in zip(self.envs, self.actions.decode(action), strict=True):
                results.append(env.step(ready))
            raw, rewards, terminated, truncated, infos = zip(*results, strict=True)
            reward, obs = _column(rewards, np.float64), self.observations.encode(raw)
            flags = _column(terminated, bool), _column(truncated, bool)
            mask = None if self.mask is None else self._masks(infos)
        except Exception as error:
            raise EnvFailure.of(error, self.rows[len(results)] if len(results) < self.num_envs else None) from error
        self.returns = list(map(add, self.returns, reward.tolist()))
        step = self._advance(Transition(self.obs, action, reward, obs, *flags, self.rows, self.mask, mask))
        if any(terminated) or any(truncated):
            self._end_episodes([i for i in range(self.num_envs) if terminated[i] or truncated[i]], infos)
        return step

    def _advance(self, step: Transition) -> Transition:
        if not math.isfinite(sum(self.returns)):
            self._check_finite("reward", step.reward)
        if self._floats:
            self._check_finite("observation", step.next_obs)
        self.obs, self.mask = step.next_obs, step.next_mask
        self.log.append(step.action)
        self.clock += 1
        return step

    def _end_episodes(self, ended: list[int], infos: tuple[State, ...]) -> None:
        rows, returns = [int(self.rows[i]) for i in ended], [self.returns[i] for i in ended]
        self.finished.append(Episodes(rows, returns, [self.clock - self.started[i] for i in ended]))
        self.obs, self.mask = self.obs.copy(), None if self.mask is None else self.mask.copy()
        for index in ended:
            try:
                for name, value in infos[index].get("episode_metrics", {}).items():
                    self._report(name, float(value), 1)
            except Exception as error:
                raise EnvFailure.of(error, self.rows[index]) from error
            self._begin_next(index)
        for _ in range(len(self.log) - (self.clock - min(self.started))):
            self.log.popleft()

    def state_dict(self) -> State:
        log = np.array(self.log)
        return {"envs": [self._save(index, log) for index in range(self.num_envs)]}

    def _save(self, index: int, log: Array) -> State:
        length = self.clock - self.started[index]
        state = {
            "seeds": self.rngs[index].bit_generator.state,
            "seed": self.seeds[index],
            "generator": generator_state(self.envs[index]),
            "length": length,
            "return": self.returns[index],
            "obs": np.asarray(self.obs[index]),
            "mask": None if self.mask is None else self.mask[index],
        }
        if self.own_state:
            return state | {"own": save_own_state(self.envs[index])}
        return state | {"actions": log[len(log) - length :, index] if 0 < length <= len(log) else None}

    def load_state_dict(self, state: State) -> dict[int, str]:
        saved = state["envs"]
        self.clock, lost = max(one["length"] for one in saved), {}
        self.obs, self.mask = self.obs.copy(), None if self.mask is None else self.mask.copy()
        log = np.zeros((min(self.clock, self.log.maxlen or 0), self.num_envs, *self.actions.shape), self.actions.dtype)
        for index, one in enumerate(saved):
            self.rngs[index].bit_generator.state, self.seeds[index] = one["seeds"], one["seed"]
            if "own" in one:
                load_own_state(self.envs[index], one["own"], one["generator"], one["length"])
            elif reason := self._replay(index, one):
                lost[int(self.rows[index])] = reason
                self._begin_next(index)
                continue
            elif one["length"] and len(log):
                log = log.astype(one["actions"].dtype, copy=False)
                log[len(log) - one["length"] :, index] = one["actions"]
            self.obs[index], self.returns[index] = one["obs"], one["return"]
            self.started[index] = self.clock - one["length"]
            if self.mask is not None:
                self.mask[index] = one["mask"]
        self.log = deque(log, self.log.maxlen)
        return lost

    def _replay(self, index: int, saved: State) -> str | None:
        """Repeat an episode so far. Returns what went wrong, if the env did not arrive where it was."""
        if saved["length"] and saved["actions"] is None:
            return f"its episode is longer than the {REPLAY_LIMIT:,} steps that are logged"
        env, total, ended = self.envs[index], 0.0, False
        try:
            raw, _ = env.reset(seed=saved["seed"])
            for ready in self.actions.decode(np.array(saved["actions"])) if saved["length"] else ():
                raw, reward, terminated, truncated, _ = env.step(ready)
                total += np.array(reward, np.float64).item()
                if ended := bool(terminated or truncated):
                    break
            same = np.array_equal(self.observations.encode([raw])[0], saved["obs"]) and total == saved["return"]
        except Exception as error:
            return f"replaying its episode raised {error!r}"
        if ended or not same or repr(generator_state(env)) != repr(saved["generator"]):
            return "the same seed and actions led to another state"
        return None

    def close(self) -> None:
        for env in self.envs:
            env.close()


class OneEnv(LocalEnvs):
    """The same for a single env, without the gathering, which would cost as much as a toy env's step."""

    def step(self, action: Array) -> Transition:
        self._check_action(action)
        reward, terminated, truncated, mask = np.empty(1), np.empty(1, bool), np.empty(1, bool), None
        try:
            raw, paid, ends, cut, info = self.envs[0].step(self.actions.decode(action)[0])
            reward[0] = paid if type(paid) in _PLAIN else np.asarray(paid).item()
            terminated[0], truncated[0] = bool(ends), bool(cut)
            obs = self.observations.encode_one(raw)
            if self.mask is not None:
                mask = self._as_mask([info.get("action_mask", self._everything)])
        except Exception as error:
            raise EnvFailure.of(error, self.rows[0]) from error
        self.returns[0] += reward.item()
        step = Transition(self.obs, action, reward, obs, terminated, truncated, self.rows, self.mask, mask)
        self._advance(step)
        if ends or cut:
            self._end_episodes([0], (info,))
        return step
