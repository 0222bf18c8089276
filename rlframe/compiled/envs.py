"""A compiled env behind the loop's interface. A step is one compiled call, and a second where episodes end."""

import numpy as np

from rlframe.compiled.copies import BadAction, Copies
from rlframe.compiled.definition import CompiledEnv
from rlframe.compiled.program import Program
from rlframe.errors import InputError, RunError
from rlframe.interfaces.records import Array, Transition
from rlframe.interfaces.state import State
from rlframe.run.envs.batch import EnvFailure, Envs, Episodes
from rlframe.spaces import Actions, Observations


class CompiledEnvs(Envs):
    def __init__(
        self, rules: CompiledEnv, time_limit: int | None, num_envs: int, observations: Observations, actions: Actions
    ) -> None:
        super().__init__(num_envs, observations, actions)
        self.program, self.time_limit = Program(rules), time_limit
        self.copies = Copies(self.program, num_envs, time_limit, actions)
        self._is_encoded = self.program.is_encoded(observations)

    def reset(self, seed: np.random.SeedSequence) -> None:
        if self.info_keys:
            raise InputError(("env.vector", f"a compiled env has no info, and the agent needs {self.info_keys[0]!r}"))
        try:
            self.obs = self._encoded(self.copies.reset(seed.generate_state(self.num_envs, np.uint64)[:, None]))
        except Exception as error:
            raise EnvFailure.of(error) from error
        self.starting = range(self.num_envs)
        self._check_finite("observation", self.obs)

    def _encoded(self, raw: Array) -> Array:
        return raw if self._is_encoded else self.observations.encode_batch(self.program.batch(raw))

    def step(self, action: Array) -> Transition:
        if action.shape != self._action_shape:
            self._check_action(action)
        try:
            given = self.actions.decode_batch(action) if self.actions.combined else action
            raw, reward, terminated, truncated, ended, finite = self.copies.step(given)
            step = Transition(self.obs, action, reward, self._encoded(raw), terminated, truncated, self.rows)
            self.obs = step.next_obs
            if ended:
                finite &= self._begin_next(self.copies.ended[:ended], raw.copy())
        except BadAction as error:
            self._check_action(action)
            raise RunError(f"the agent returned a bad action: {error}") from None
        except Exception as error:
            raise EnvFailure.of(error) from error
        if not (finite and self._is_encoded):  # Encoding may overflow.
            for quantity, array in ("reward", reward), ("observation", step.next_obs), ("observation", self.obs):
                self._check_finite(quantity, array)
        return step

    def _begin_next(self, rows: Array, raw: Array) -> bool:
        copies, self.starting = self.copies, rows.tolist()
        self.finished.append(Episodes(self.starting, copies.returns[rows].tolist(), copies.lengths[rows].tolist()))
        finite = copies.begin(rows, raw)
        self.obs = self._encoded(raw)
        return finite

    def state_dict(self) -> State:
        return self.copies.state_dict()

    def load_state_dict(self, state: State) -> dict[int, str]:
        self.copies.load_state_dict(state)
        self.obs = self.observations.encode_batch(self.program.observations_of(self.copies.states))
        self.starting = np.flatnonzero(self.copies.lengths == 0).tolist()
        return {}

    def close(self) -> None:
        """They hold nothing but arrays."""
