"""N copies of a compiled env: all that changes as they run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlframe.arrays import Array, State
from rlframe.compiled.loops import BAD_ACTION
from rlframe.compiled.program import Program
from rlframe.mdp import checks
from rlframe.spaces import Actions

_COPY = np.dtype([("stream", np.uint64, (1,)), ("total", np.float64), ("length", np.int64)])


class BadAction(ValueError):
    pass


class Copies:
    """It takes an agent's ``actions`` or, without them, the env's own."""

    def __init__(self, program: Program, count: int, time_limit: int | None, actions: Actions | None = None) -> None:
        self.program, self.time_limit, self.actions = program, time_limit, actions
        self.count = checks.whole(count, "num_envs", 1)
        limit = 2**62 if time_limit is None else checks.whole(time_limit, "max_episode_steps", 1)
        self.states, copies = program.blank[None].repeat(count, 0), np.zeros(count, _COPY)
        self.streams, self.returns, self.lengths = copies["stream"], copies["total"], copies["length"]
        self.ended = np.zeros(count, np.int64)
        """Begins with the rows whose episodes the last step ended."""
        self._obs_shape, self._obs_dtype = (count, *program.obs_shape), program.obs_dtype
        decoding = program.units(actions), program.room_for_actions(count)
        self._arguments = program.constants, self.states, copies, limit, *decoding, self.ended
        self._advance_for: dict[np.dtype[Any], Callable[..., tuple[int, bool]]] = {}
        self.begin = partial(program.loops.begin, program.constants, program.blank, self.states, copies)
        """``begin(rows, obs)`` starts episodes and writes those rows of ``obs``. Returns whether they are finite."""

    def reset(self, streams: Array) -> Array:
        self.streams[:], obs = streams, np.empty(self._obs_shape, self._obs_dtype)
        self.begin(np.arange(self.count), obs)
        return obs

    def step(self, action: Array) -> tuple[Array, Array, Array, Array, int, bool]:
        """New arrays obs, reward, terminated and truncated; how many episodes ended; and whether all is finite.

        The caller has checked the shape of ``action``.
        """
        obs, reward = np.zeros(self._obs_shape, self._obs_dtype), np.empty(count := self.count)
        terminated, truncated = np.empty(count, np.bool_), np.empty(count, np.bool_)
        action = np.ascontiguousarray(action)
        advance = self._advance_for.get(action.dtype) or self._bind(action, obs, reward, terminated, truncated)
        ended, finite = advance(action, obs, reward, terminated, truncated)
        if ended == BAD_ACTION:
            raise BadAction(f"one of the actions {action.tolist()!s:.120} is not in {self.program.action_space!s:.80}")
        return obs, reward, terminated, truncated, ended, finite

    def _bind(self, action: Array, *results: Array) -> Callable[..., tuple[int, bool]]:
        """The machine code for actions of this dtype. To look it up at each step would take a third of the step."""
        import numba

        types = tuple(map(numba.typeof, (*self._arguments, action.copy(), *results)))
        code = numba.typeof(self.program.loops.advance).dispatcher.compile(types)
        bound = self._advance_for[action.dtype] = partial(code, *self._arguments)
        return bound

    def state_dict(self) -> State:
        return {name: getattr(self, name).copy() for name in ("states", "streams", "returns", "lengths")}

    def load_state_dict(self, state: State) -> None:
        for name, own in self.state_dict().items():
            getattr(self, name)[:] = checks.shaped(np.asarray(state[name]), name, own.shape)

    __setstate__ = load_state_dict

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of each attribute would part the views from the arrays that the loops use."""
        return Copies, (self.program, self.count, self.time_limit, self.actions), self.state_dict()
