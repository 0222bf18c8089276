"""The newest transitions, linked into episodes, and n-step windows over them."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np

from rlframe.interfaces.buffer import ReplayBuffer, ReplayBufferSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.memory import MemoryNeed, refuse_if_too_large
from rlframe.interfaces.records import Array, Sample, Transition
from rlframe.interfaces.state import State
from rlframe.kernels import kernel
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

_MASKS = ("mask", "next_mask")


class Ring(ReplayBuffer, Generic[SpecT]):
    """A subclass writes ``draw``. The step that is added k-th lies in the slot k mod capacity.

    ``link[i]`` is the slot of the same episode's next step, whose ``obs`` is step i's ``next_obs``.
    Where there is no such step, at the end of an episode or at an env's newest step, ``link[i]`` is
    negative and ``~link[i]`` is the row of ``last`` that holds it. A step whose ``obs`` is not the
    ``next_obs`` of its env's step before begins a new episode.
    """

    transient: ClassVar[tuple[str, ...]] = ("obs", "link", "columns")

    def __init__(self, spec: SpecT, context: Context) -> None:
        self.spec, self.context, self.rng = spec, context, context.generator()
        observations = context.observations
        self._allocate(likely_storage(observations))
        # Zeroed pages take memory only once they are written.
        self.columns = {name: np.zeros(spec.capacity, dtype) for name, dtype in _columns(context).items()}
        self.link = np.zeros(spec.capacity, index_type(spec.capacity))
        self.last = Rows(observations.shape, observations.dtype)
        self.newest = [-1] * context.num_envs
        """For each env in mid-episode, the count at which its newest step was added."""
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
        if transition.mask is not None and "mask" not in self.columns:
            self._begin_masks()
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
                previous, place = -1, last.claim()
            self.obs.put(slot, obs, previous)
            last.rows[place], link[slot] = transition.next_obs[row], ~place
            for name, column in self.columns.items():
                column[slot] = getattr(transition, name)[row]
            self.newest[env] = -1 if transition.terminated[row] or transition.truncated[row] else self.added
            self.added += 1

    def _begin_masks(self) -> None:
        """The steps that were stored before the env gave a mask allowed every action."""
        for name in _MASKS:
            self.columns[name] = np.zeros((self.spec.capacity, self.context.actions.n), bool)
            self.columns[name][: len(self)] = True

    def truncate(self, envs: Array) -> None:
        for env in envs:
            self.newest[env] = -1

    def sample(self, size: int, gamma: float) -> Sample:
        if not self.added:
            raise ValueError("cannot sample from an empty buffer")
        columns, (first, weight) = self.columns, self.draw(size)
        final, following, reward, discount = _windows(
            first, self.link, columns["reward"], columns["terminated"], self.spec.n_step, float(gamma)
        )
        next_obs, width = self.obs.take(following), self.last.rows[0].size
        _fill_ends(next_obs.reshape(size, width), following, self.last.rows.reshape(-1, width))
        masks = (columns["mask"].take(first, 0), columns["next_mask"].take(final, 0)) if "mask" in columns else ()
        action = columns["action"].take(first, 0)
        return Sample(self.obs.take(first), action, reward, next_obs, discount, weight, first, *masks)

    def state_dict(self) -> State:
        """The filled part of each array, as a view."""
        filled = {name: column[: len(self)] for name, column in (self.columns | {"link": self.link}).items()}
        return super().state_dict() | {"columns": filled, "obs": self.obs.state(len(self))}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name not in self.transient})
        if "mask" in state["columns"] or "mask" in self.columns:
            self._begin_masks()
        for name, saved in state["columns"].items():
            (self.link if name == "link" else self.columns[name])[: len(self)] = saved
        self._allocate(saved_storage(state["obs"]))
        self.obs.load(state["obs"])


def _need(spec: RingSpec, context: Context, storage: type[Storage], setting: str) -> MemoryNeed:
    capacity = spec.capacity
    each = storage.slot_bytes(capacity, context.observations) + spec.extra_bytes
    each += sum(column.itemsize for column in (*_columns(context).values(), index_type(capacity)))
    return MemoryNeed(setting, f"{capacity:,} transitions", capacity * each, filled=min(1, context.steps / capacity))


def _columns(context: Context) -> dict[str, np.dtype]:
    """The fields of a transition that are stored as they come."""
    actions = context.actions
    types = {"action": (actions.dtype, actions.shape), "reward": (np.float32, ()), "terminated": (bool, ())}
    masks = _MASKS if context.masked else ()
    return {name: np.dtype(each) for name, each in (types | dict.fromkeys(masks, (bool, (actions.n,)))).items()}


@kernel
def _windows(first: Array, link: Array, rewards: Array, terminated: Array, n: int, gamma: float) -> tuple[Array, ...]:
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
def _fill_ends(next_obs: Array, following: Array, last: Array) -> None:
    for row in range(len(following)):
        if following[row] < 0:
            for index in range(last.shape[1]):
                next_obs[row, index] = last[~following[row], index]
