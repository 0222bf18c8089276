"""Single envs, stepped in turn in this process."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from operator import add
from typing import Any

import numpy as np

from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.run.envs.batch import (
    ENV_ERRORS,
    REPLAY_LIMIT,
    EnvFailure,
    Envs,
    Episodes,
    column,
    from_info,
    refuse_repeats,
)
from rlframe.run.envs.digest import state_digest
from rlframe.run.envs.restoring import (
    engine_of,
    generator_state,
    has_own_state,
    load_own_state,
    plain_attributes,
    save_own_state,
    warn_of_hidden_state,
)
from rlframe.run.envs.streams import WATCHED_CALLS, Streams
from rlframe.run.factory import Env
from rlframe.run.masks import MASK, read_masks, refuse_empty
from rlframe.run.scores import SCORE, has_scores
from rlframe.run.seeds import branch, global_state, reset_seed, set_global_state
from rlframe.run.wrappers import time_limit
from rlframe.spaces import Actions, Observations


class LocalEnvs(Envs):
    """An env that saves itself is seeded once. Any other gets a seed for each episode, so that the
    seed and the actions since then restore it."""

    def __init__(self, envs: list[Env], observations: Observations, actions: Actions, first: int = 0) -> None:
        super().__init__(len(envs), observations, actions, first)
        refuse_repeats(envs)
        self.members, self.own_state, self.time_limit = envs, has_own_state(envs[0]), time_limit(envs[0])
        self._streams, self._engine = Streams(envs, self._position), engine_of(envs[0])
        self.envs = self._streams.envs
        self._floats, self._scored = observations.dtype.kind == "f", has_scores(envs[0])
        self._discrete, self._no_flags = not actions.continuous, np.zeros(len(envs), bool)
        self._lone_mask = (actions.n,) if len(envs) == 1 and self._discrete and len(actions.coordinates) == 1 else None

    def _position(self, index: int) -> tuple[int, int]:
        return self.seeds[index], self.clock - self.started[index]

    def reset(self, seed: np.random.SeedSequence) -> None:
        self._streams.wake()
        self._firsts: list[Any] = [None] * self.num_envs
        """What each env's last ``reset`` returned."""
        self.rngs = [np.random.default_rng(branch(seed, row)) for row in self.rows.tolist()]
        self.seeds = [reset_seed(rng) for rng in self.rngs]
        self.origins: list[Array | None] = [None] * self.num_envs
        self.clock, self.started, self.returns = 0, [0] * self.num_envs, [0.0] * self.num_envs
        self.log: deque[Array] = deque(maxlen=0 if self.own_state else REPLAY_LIMIT)
        self.obs = np.zeros((self.num_envs, *self.observations.shape), self.observations.dtype)
        self.mask = None if self.mask is None else self.mask.copy()
        for index, episode_seed in enumerate(self.seeds):
            self._begin(index, episode_seed)
        self.starting = range(self.num_envs)
        self._check_finite("observation", self.obs)

    def restart(self, seed: np.random.SeedSequence) -> Hashable:
        self.mask = None
        self._streams.set(WATCHED_CALLS)
        self.reset(seed)
        return state_digest(self.members)

    def rest(self, rows: Sequence[int]) -> None:
        firsts = {row - self.rows[0]: self._firsts[row - self.rows[0]] for row in rows if row in self.rows}
        self._streams.rest({i: (raw, 0.0, False, False, info | {SCORE: 0.0}) for i, (raw, info) in firsts.items()})

    def _begin(self, index: int, seed: int | None) -> None:
        """Start an episode, writing into ``obs`` and ``mask``, which nobody else has seen yet."""
        self.started[index], self.returns[index] = self.clock, 0.0
        try:
            raw, info = self._firsts[index] = self._engine.reset(self.envs[index], seed, self.origins[index])
            self.obs[index] = self.observations.encode([raw])[0]
            if self.mask is None and self._discrete and MASK in info:
                self.mask = np.ones((self.num_envs, self.actions.n), bool)
            if self.mask is not None:
                self.mask[index] = self._masks([info], False)[0]
        except ENV_ERRORS as error:
            raise EnvFailure.of(error, self.rows[index]) from error

    def _begin_next(self, index: int) -> None:
        self.seeds[index] = reset_seed(self.rngs[index])
        self.origins[index] = self._engine.origin(self.envs[index])
        self._begin(index, None if self.own_state else self.seeds[index])

    def _masks(self, infos: Any, ended: Any) -> Array:
        given = infos[0].get(MASK)
        plain = type(given) is np.ndarray and given.shape == self._lone_mask and given.dtype.kind in "biu"
        if plain and any(given.tolist()):  # The usual case for one env, without the gathering.
            return np.array(given, bool, ndmin=2)
        refuse_empty(mask := read_masks(infos, self.actions), self.actions, ended)
        return mask

    def step(self, action: Array) -> Transition:
        self._check_action(action)
        results: list[tuple[Any, ...]] = []
        try:
            for ready in self.actions.decode(action):
                results.append(self.envs[len(results)].step(ready))
            raw, rewards, terminated, truncated, infos = zip(*results)  # noqa: B905 - The keyword is slow.
            reward, obs = column(rewards, np.float64, "reward"), self.observations.encode(raw)
            if over := any(terminated) or any(truncated):
                ends, cut = column(terminated, bool, "flag terminated"), column(truncated, bool, "flag truncated")
            else:
                ends, cut = self._no_flags.copy(), self._no_flags.copy()
            step = Transition(self.obs, action, reward, obs, ends, cut, self.rows, self.mask)
            if self.mask is not None or (self._discrete and any(infos) and any(MASK in info for info in infos)):
                step.next_mask = self._masks(infos, over and ends | cut)
                if self.mask is None:
                    step.mask = np.ones_like(step.next_mask)
            for key in self.info_keys:
                step.extras[key] = from_info(key, [info.get(key) for info in infos])
            score = column([info[SCORE] for info in infos], np.float64, "reward") if self._scored else reward
        except ENV_ERRORS as error:
            raise EnvFailure.of(error, self.rows[len(results)] if len(results) < self.num_envs else None) from error
        self.returns = returns = [*map(add, self.returns, score.tolist())]
        if self._scored or not math.isfinite(sum(returns)):
            self._check_finite("reward", reward)
        if self._floats:
            self._check_finite("observation", obs)
        self.obs, self.mask = obs, step.next_mask
        self.log.append(action)
        self.clock += 1
        if over:
            self._end_episodes([i for i in range(self.num_envs) if terminated[i] or truncated[i]], infos)
        return step

    def _end_episodes(self, ended: list[int], infos: tuple[State, ...]) -> None:
        rows, returns = [int(self.rows[i]) for i in ended], [self.returns[i] for i in ended]
        self.finished.append(Episodes(rows, returns, [self.clock - self.started[i] for i in ended]))
        self.obs, self.mask = self.obs.copy(), None if self.mask is None else self.mask.copy()
        for index in ended:
            try:
                for name, value in infos[index].get("episode_metrics", {}).items():
                    self._report(name, float(value), 1)
            except ENV_ERRORS as error:
                raise EnvFailure.of(error, self.rows[index]) from error
            self._begin_next(index)
        self.starting = ended
        self._check_finite("observation", self.obs)
        for _ in range(len(self.log) - (self.clock - min(self.started))):
            self.log.popleft()

    def state_dict(self) -> State:
        log = np.array(self.log)
        saved = [self._save(index, log) for index in range(self.num_envs)]
        saved[0]["globals"] = global_state()  # This process's, if it is a worker.
        if self.rows[0] == 0 and not self.own_state:
            saved[0]["attributes"] = plain_attributes(self.members[0])
        return {"envs": saved}

    def _save(self, index: int, log: Array) -> State:
        length = self.clock - self.started[index]
        state = {
            "seeds": self.rngs[index].bit_generator.state,
            "seed": self.seeds[index],
            "origin": self.origins[index],
            "generator": generator_state(self.members[index]),
            "watch": self._streams.watch,
            "length": length,
            "return": self.returns[index],
            "obs": np.asarray(self.obs[index]),
            "mask": None if self.mask is None else self.mask[index],
        }
        if self.own_state:
            return state | {"own": save_own_state(self.members[index])}
        return state | {"actions": log[len(log) - length :, index] if 0 < length <= len(log) else None}

    def load_state_dict(self, state: State) -> dict[int, str]:
        saved = state["envs"]
        self.clock, lost = max(one["length"] for one in saved), {}
        self.obs, self.mask = self.obs.copy(), None if self.mask is None else self.mask.copy()
        log = np.zeros((min(self.clock, self.log.maxlen or 0), self.num_envs, *self.actions.shape), self.actions.dtype)
        watch = saved[0].get("watch", 0)
        self._streams.set(watch if watch is None else 0)
        for index, one in enumerate(saved):
            self.rngs[index].bit_generator.state, self.seeds[index] = one["seeds"], one["seed"]
            self.origins[index] = one.get("origin")
            if "own" in one:
                load_own_state(self.members[index], one["own"], one["generator"], one["length"])
                self.returns[index] = one["return"]
            elif reason := self._replay(index, one):
                lost[int(self.rows[index])] = reason
                self._begin_next(index)
                continue
            elif one["length"] and len(log):
                log = log.astype(one["actions"].dtype, copy=False)
                log[len(log) - one["length"] :, index] = one["actions"]
            self.obs[index], self.started[index] = one["obs"], self.clock - one["length"]
            if self.mask is not None and one["mask"] is not None:
                self.mask[index] = one["mask"]
        self.log = deque(log, self.log.maxlen)
        self.starting = [index for index, started in enumerate(self.started) if started == self.clock]
        self._streams.set(watch)
        if "globals" in saved[0]:
            set_global_state(saved[0]["globals"])
        if "attributes" in saved[0] and not lost:
            warn_of_hidden_state(self.members[0], saved[0]["attributes"])
        return lost

    def _replay(self, index: int, saved: State) -> str | None:
        """Repeat an episode so far. Returns what went wrong, if the env did not arrive where it was."""
        if saved["length"] and saved["actions"] is None:
            return f"its episode is longer than the {REPLAY_LIMIT:,} steps that are logged"
        env, rewards, score, ended = self.envs[index], 0.0, 0.0, False
        try:
            self.started[index] = self.clock
            raw, info = self._engine.reset(env, saved["seed"], self.origins[index])
            for ready in self.actions.decode(np.array(saved["actions"])) if saved["length"] else ():
                raw, reward, terminated, truncated, info = env.step(ready)
                self.started[index] -= 1
                rewards += np.array(reward, np.float64).item()
                score += np.array(info.get(SCORE, reward), np.float64).item()
                if ended := bool(terminated or truncated):
                    break
            same = np.array_equal(self.observations.encode([raw])[0], saved["obs"])
            if self.mask is not None:
                self.mask[index] = read_masks([info], self.actions)[0]
        except ENV_ERRORS as error:
            return f"replaying its episode raised {error!r}"
        self.returns[index] = score
        paid_alike = saved["return"] in (score, rewards)  # Format 1 summed the rewards after their wrappers.
        if ended or not (same and paid_alike) or repr(generator_state(self.members[index])) != repr(saved["generator"]):
            return "the same seed and actions led to another state"
        return None

    def close(self) -> None:
        self._streams.close()
        for env in self.members:
            env.close()
