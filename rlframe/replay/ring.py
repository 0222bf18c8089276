"""The newest transitions, linked into episodes, and n-step windows over them."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np

from rlframe.interfaces.buffer import ReplayBuffer, ReplayBufferSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, refuse_if_too_large
from rlframe.interfaces.records import Array, Sample, Sequences, Transition
from rlframe.interfaces.state import State
from rlframe.kernels import kernel
from rlframe.replay.examples import Examples
from rlframe.replay.observations import (
    Rows,
    Stacks,
    Storage,
    Whole,
    index_type,
    is_shifted,
    likely_storage,
    saved_storage,
)
from rlframe.wiring.spec import option


class RingSpec(ReplayBufferSpec):
    """For buffers built on ``Ring``."""

    capacity: int = option(1_000_000, "Transitions held, summed over envs.", ge=1, le=10**15)
    n_step: int = option(1, "Rewards summed before the bootstrap, where the episode lasts that long.", ge=1, le=1000)

    extra_bytes: ClassVar[int] = 0
    """What a subclass of ``Ring`` keeps for each slot."""

    def memory_needs(self, context: Context) -> list[MemoryNeed]:
        return [_need(self, context, likely_storage(context.observations), "capacity")] if context.learning else []


SpecT = TypeVar("SpecT", bound=RingSpec)

_NOT_OF_FIRST = frozenset({"reward", "terminated", "next_mask"})
"""The columns that a sample does not take from its window's first step."""


class Ring(ReplayBuffer, Generic[SpecT]):
    """A subclass writes ``draw``. The step that is added k-th lies in the slot k mod capacity.

    ``link[i]`` is the slot of the same episode's next step, whose ``obs`` is step i's ``next_obs``.
    Where there is no such step, at the end of an episode or at an env's newest step, ``link[i]`` is
    negative and ``~link[i]`` is the row of ``last`` that holds it. A step whose ``obs`` is not the
    ``next_obs`` of its env's step before begins a new episode. ``sequel`` has, for each row of ``last``, the
    slot in which that env's next episode begins, or −1.
    """

    transient: ClassVar[tuple[str, ...]] = ("obs", "link", "fields", "columns")

    def __init__(self, spec: SpecT, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        observations = context.observations
        self._allocate(likely_storage(observations))
        self.fields = Examples(spec.capacity, action=context.actions.dtype, reward=np.float32)
        """All of a step but its observations."""
        self.link = np.zeros(spec.capacity, index_type(spec.capacity))
        self.last = Rows(observations.shape, observations.dtype)
        self.newest = [-1] * context.num_envs
        """For each env in mid-episode, the count at which its newest step was added."""
        self.sequel, self.latest = np.zeros(0, np.int64), [-1] * context.num_envs
        """``latest`` is as ``newest``, but outlasts an episode."""
        self.added = 0

    @abstractmethod
    def draw(self, size: int) -> tuple[Array, Array]:
        """Slots below ``len(self)``, int64, and the weights of their losses, float32; both [size]."""

    def _allocate(self, storage: type[Storage]) -> None:
        refuse_if_too_large([_need(self.spec, self.context, storage, "agent.buffer.capacity")])
        self.obs = storage(self.spec.capacity, self.context.observations)

    def __len__(self) -> int:
        return min(self.added, self.spec.capacity)

    def add(self, transition: Transition) -> None:
        if (
            not self.added
            and isinstance(self.obs, Stacks)
            and not all(map(is_shifted, transition.obs, transition.next_obs))
        ):
            self._allocate(Whole)
        t = transition
        masks = {} if t.mask is None or t.next_mask is None else {"mask": t.mask, "next_mask": t.next_mask}
        self.fields.add(action=t.action, reward=t.reward, terminated=t.terminated, **masks, **t.extras)
        capacity, link, last = self.spec.capacity, self.link, self.last
        observed = np.asarray(transition.obs, last.rows.dtype)
        for row, env in enumerate(transition.env.tolist()):
            slot, newest = self.added % capacity, self.newest[env]
            if self.added >= capacity:
                self.obs.drop(slot, following := int(link[slot]))
                if following < 0:
                    last.free.append(~following)
            obs, previous = observed[row], newest % capacity
            place = ~int(link[previous])
            if newest >= 0 and self.added - newest < capacity and last.rows[place].tobytes() == obs.tobytes():
                link[previous] = slot
            else:
                previous, place = -1, self._begin_episode(env, slot)
            self.obs.put(slot, obs, previous)
            last.rows[place], link[slot] = transition.next_obs[row], ~place
            self.newest[env] = -1 if transition.terminated[row] or transition.truncated[row] else self.added
            self.latest[env] = self.added
            self.added += 1

    def _begin_episode(self, env: int, slot: int) -> int:
        """Gives the row of ``last`` for it."""
        place, latest = self.last.claim(), self.latest[env]
        if self.last.used > len(self.sequel):
            self.sequel = np.pad(self.sequel, (0, self.last.used), constant_values=-1)
        self.sequel[place] = -1
        if latest >= 0 and self.added - latest < self.spec.capacity:
            self.sequel[~self.link[latest % self.spec.capacity]] = slot
        return place

    def truncate(self, envs: Array) -> None:
        for env in envs:
            self.newest[env] = -1

    def sample(self, size: int, gamma: float) -> Sample:
        columns, (first, weight) = self.fields.columns, self._draw(size)
        final, following, reward, discount = n_step_windows(
            first, self.link, columns["reward"], columns["terminated"], self.spec.n_step, float(gamma)
        )
        extras = {name: x.take(first, 0) for name, x in columns.items() if name not in _NOT_OF_FIRST}
        action, mask = extras.pop("action"), extras.pop("mask", None)
        next_mask = None if mask is None else columns["next_mask"].take(final, 0)
        obs, next_obs = self.obs.take(first), self._next_obs(following)
        return Sample(obs, action, reward, next_obs, discount, weight, first, mask, next_mask, extras)

    def sequences(self, size: int, length: int, *, run_on: bool = False) -> Sequences:
        if min(size, length) < 1:
            raise ValueError(f"size and length should be at least 1, but are {size} and {length}")
        first, weight = self._draw(size)
        slots, valid = np.tile(first, (length, 1)), np.ones((length, size), bool)
        _follow(slots, valid, self.link, self.sequel if run_on else None)
        following, fields = self.link[slots].astype(np.int64), self.fields[slots]
        obs, next_obs = (
            rows.reshape(length, size, *rows.shape[1:])
            for rows in (self.obs.take(slots.ravel()), self._next_obs(following.ravel()))
        )
        cut, columns = (following < 0) & ~fields["terminated"], np.indices(slots.shape)[1]
        return Sequences(
            Transition(obs=obs, next_obs=next_obs, truncated=cut, env=columns, **fields), valid, weight, first
        )

    def _draw(self, size: int) -> tuple[Array, Array]:
        if not self.added:
            raise ValueError("cannot sample from an empty buffer")
        return self.draw(size)

    def _next_obs(self, following: Array) -> Array:
        """From the links of some steps."""
        next_obs, width = self.obs.take(following), self.last.rows[0].size
        _fill_ends(next_obs.reshape(len(following), width), following, self.last.rows.reshape(-1, width))
        return next_obs

    def state_dict(self) -> State:
        """The filled part of each array, as a view."""
        filled = {"columns": self.fields[:], "link": self.link[: len(self)], "obs": self.obs.state(len(self))}
        return super().state_dict() | filled

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name not in self.transient})
        self.fields.load_state_dict(state)
        self.link[: len(self)] = state["link"]
        self._allocate(saved_storage(state["obs"]))
        self.obs.load(state["obs"])


def _need(spec: RingSpec, context: Context, storage: type[Storage], setting: str) -> MemoryNeed:
    capacity = spec.capacity
    actions = context.actions
    each = storage.slot_bytes(capacity, context.observations) + spec.extra_bytes + index_type(capacity).itemsize
    each += np.dtype((actions.dtype, actions.shape)).itemsize + 5 + 2 * actions.n * context.masked  # 5: reward and end.
    return MemoryNeed(setting, f"{capacity:,} transitions", capacity * each, filled=min(1, context.steps / capacity))


@kernel
def n_step_windows(
    first: Array, link: Array, rewards: Array, terminated: Array, n: int, gamma: float
) -> tuple[Array, ...]:
    """For the window of up to n steps from each slot: its last slot, the link there, its reward and its discount."""
    final, total, discount = first.copy(), np.empty(len(first), np.float32), np.empty(len(first), np.float32)
    for row, slot in enumerate(first):
        reward, factor = np.float64(rewards[slot]), gamma
        for _ in range(n - 1):
            if link[slot] < 0:
                break
            slot = link[slot]
            reward += factor * rewards[slot]
            factor *= gamma
        final[row], total[row], discount[row] = slot, reward, 0.0 if terminated[slot] else factor
    return final, link[final].astype(np.int64), total, discount


@kernel
def _follow(slots: Array, valid: Array, link: Array, sequel: Array | None) -> None:
    """Fill the rows [T,B] below the first. Past an env's newest step, a run that runs on begins again."""
    for t in range(1, len(slots)):
        for column, slot in enumerate(slots[t - 1]):
            after, instead = int(link[slot]), slot
            if sequel is not None and after < 0:
                after, instead = sequel[~after] if ~after < len(sequel) else -1, slots[0, column]
            slots[t, column] = after if after >= 0 else instead
            valid[t, column] = valid[t - 1, column] and after >= 0


@kernel
def _fill_ends(next_obs: Array, following: Array, last: Array) -> None:
    for row in range(len(following)):
        if following[row] < 0:
            for index in range(last.shape[1]):
                next_obs[row, index] = last[~following[row], index]
