"""A Gymnasium vector env, in any of its three autoreset modes."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rlframe.errors import RunError
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.run.adapters import autoreset_mode
from rlframe.run.envs.batch import ENV_ERRORS, REPLAY_LIMIT, EnvFailure, Envs, Episodes, column, from_info
from rlframe.run.envs.digest import state_digest
from rlframe.run.envs.restoring import generator_state, has_own_state, load_own_state, save_own_state
from rlframe.run.envs.streams import lend_global_generator
from rlframe.run.masks import MASK, read_vector_masks, refuse_empty
from rlframe.run.scores import SCORE, has_scores
from rlframe.run.seeds import branch, reset_seed, seed_globals
from rlframe.run.wrappers import time_limit
from rlframe.spaces import Actions, Observations

_PROGRESS = ("obs", "mask", "returns", "lengths", "resetting")


class NativeEnvs(Envs):
    """In next-step mode an env spends one step on its reset. That autoreset step is left out of the transition.

    Its rows cannot be seeded one by one, so an env that does not save itself is replayed from the start.
    """

    def __init__(self, env: VectorEnv, observations: Observations, actions: Actions) -> None:
        super().__init__(env.num_envs, observations, actions)
        self.env, self.own_state, self.time_limit = env, has_own_state(env), time_limit(env)
        self.members = [env]
        self.mode = autoreset_mode(env)
        inner = env.unwrapped.envs if isinstance(env.unwrapped, SyncVectorEnv) else []
        self._scored, self._give_back = has_scores(env), lend_global_generator([env, *inner])
        self.log_limit = min(REPLAY_LIMIT, 10 * REPLAY_LIMIT // self.num_envs)

    def reset(self, seed: np.random.SeedSequence) -> None:
        self.rng = np.random.default_rng(branch(seed))
        self._begin(self._next_seed())

    def restart(self, seed: np.random.SeedSequence) -> Hashable:
        self.mask = None
        self.reset(seed)
        return state_digest(self.members)

    def _next_seed(self) -> int:
        """Env i gets this seed plus i, and ALE takes only 31 bits."""
        return reset_seed(self.rng) % (2**31 - self.num_envs)

    def _begin(self, seed: int) -> None:
        self.seed = seed
        self.log: list[Array] | None = None if self.own_state else []
        self.returns, self.lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self.resetting, self.starting = np.zeros(self.num_envs, bool), range(self.num_envs)
        seed_globals(seed)
        try:
            self._see(*self.env.reset(seed=seed))
        except ENV_ERRORS as error:
            raise EnvFailure.of(error) from error
        self._check_finite("observation", self.obs)

    def step(self, action: Array) -> Transition:
        self._check_action(action)
        try:
            step, done, score = self._advance(action)
        except ENV_ERRORS as error:
            raise EnvFailure.of(error) from error
        self._check_finite("reward", step.reward)
        self._check_finite("observation", step.next_obs)
        if self.obs is not step.next_obs:
            self._check_finite("observation", self.obs)
        if self.log is not None:
            self.log.append(action)
            self.log = self.log if len(self.log) <= self.log_limit else None
        self.returns += score
        self.lengths += 1
        if self.mode is AutoresetMode.NEXT_STEP:
            resetting, done = self.resetting, done & ~self.resetting
            self.resetting = done
            if np.count_nonzero(resetting):
                self.returns[resetting] = self.lengths[resetting] = 0
                self.starting = resetting.nonzero()[0].tolist()
                real = np.flatnonzero(~resetting)
                step = step.map(lambda array: array.take(real, 0))
        if len(ended := done.nonzero()[0]):
            self.finished.append(Episodes(ended.tolist(), self.returns[ended].tolist(), self.lengths[ended].tolist()))
            self.returns[ended] = self.lengths[ended] = 0
            if self.mode is not AutoresetMode.NEXT_STEP:
                self.starting = self.finished[-1].envs
        return step

    def _advance(self, action: Array) -> tuple[Transition, Array, Array]:
        """The step, where it ended an episode, and the rewards as they are reported."""
        raw, reward, terminated, truncated, info = self.env.step(np.array(self.actions.decode_batch(action)))
        obs, mask, flags = self.obs, self.mask, (np.array(terminated, bool), np.array(truncated, bool))
        done = flags[0] | flags[1]
        self._see(raw, info, False if self.mode is AutoresetMode.SAME_STEP else done)
        if mask is None and self.mask is not None:
            mask = np.ones_like(self.mask)
        reward = column(reward, np.float64, "reward")
        step = Transition(obs, action, reward, self.obs, *flags, self.rows, mask, self.mask)
        for key in self.info_keys:
            step.extras[key] = self._from_info(key, info, done)
        if np.count_nonzero(done):
            self._report_all(info.get("final_info", info).get("episode_metrics", {}), done)
            if self.mode is AutoresetMode.DISABLED:
                self._reset_rows(step, done)
            elif self.mode is AutoresetMode.SAME_STEP:
                self._take_final(step, done, info)
        return step, done, info[SCORE] if self._scored else reward

    def _from_info(self, key: str, info: dict[str, Any], done: Array) -> Array:
        values = []
        for row in (real := np.flatnonzero(~self.resetting)):
            source = info.get("final_info", info) if done[row] else info
            values.append(source[key][row] if key in source and source.get(f"_{key}", ~self.resetting)[row] else None)
        given = from_info(key, values)
        array = np.zeros((self.num_envs, *given.shape[1:]), given.dtype)
        array[real] = given
        return array

    def _reset_rows(self, step: Transition, done: Array) -> None:
        self._see(*self.env.reset(options={"reset_mask": done}), ~done)
        if self.mask is not None and step.next_mask is not None:
            self.mask[~done] = step.next_mask[~done]  # Only the rows that were reset report anything.

    def _take_final(self, step: Transition, done: Array, info: dict[str, Any]) -> None:
        final, step.next_obs = info["final_obs"], self.obs.copy()
        if isinstance(final, np.ndarray) and final.dtype == object:
            step.next_obs[done] = self.observations.encode(final[done].tolist())
        else:
            np.copyto(step.next_obs.T, self.observations.encode_batch(final).T, where=done)
        if self.mask is not None:
            last = read_vector_masks(info.get("final_info", {}), self.actions, self.num_envs)
            refuse_empty(last, self.actions, True)
            step.next_mask = np.where(done[:, None], last, self.mask)

    def _report_all(self, metrics: State, done: Array) -> None:
        """Gymnasium puts beside each array a mask, ``_name``, of the rows that gave a value."""
        for name, values in metrics.items():
            if not name.startswith("_") and len(given := values[done & metrics.get(f"_{name}", done)]):
                self._report(name, float(given.sum(dtype=np.float64)), len(given))

    def _see(self, raw: Any, info: dict[str, Any], ended: Any = False) -> None:
        self.obs = self.observations.encode_batch(raw)
        if self.mask is not None or (MASK in info and not self.actions.continuous):
            self.mask = read_vector_masks(info, self.actions, self.num_envs)
            refuse_empty(self.mask, self.actions, ended)

    def state_dict(self) -> State:
        state = {name: getattr(self, name) for name in _PROGRESS}
        state |= {"seeds": self.rng.bit_generator.state, "seed": self.seed}
        if self.own_state:
            return state | {
                "own": save_own_state(self.env),
                "generator": generator_state(self.env),
            }
        return state | {"actions": None if self.log is None else np.array(self.log)}

    def load_state_dict(self, state: State) -> dict[int, str]:
        self.rng.bit_generator.state = state["seeds"]
        if "own" in state:
            load_own_state(self.env, state["own"], state["generator"], 0)
            for name in _PROGRESS:
                setattr(self, name, None if state[name] is None else np.array(state[name]))
        elif reason := self._replay(state):
            self._begin(self._next_seed())
            return dict.fromkeys(range(self.num_envs), reason)
        self.starting = np.flatnonzero((self.lengths == 0) & ~self.resetting).tolist()
        return {}

    def _replay(self, state: State) -> str | None:
        if state["actions"] is None:
            return f"the vector env has run for longer than the {self.log_limit:,} steps that are logged"
        try:
            self._begin(state["seed"])
            for action in np.array(state["actions"]):
                self.step(action)
        except RunError as error:
            return f"while replaying, {error}"
        finally:
            self.finished.clear()
            self.reported.clear()
        same = all(np.array_equal(getattr(self, name), state[name]) for name in _PROGRESS)
        return None if same else "the same seed and actions led to another state"

    def close(self) -> None:
        self._give_back()
        self.env.close()
