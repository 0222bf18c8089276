"""A rollout as chunks of successive steps, through which an on-policy agent with a memory backpropagates.

Each observation becomes a record that also holds its state and its place in a chunk. So any selection of steps, in any
order, is seen rightly: a step follows the one before if that is selected too, and else starts from its stored state.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlframe.deep.recurrence import NEXT_STATE, STATE
from rlframe.interfaces.records import Array, Transition


def in_chunks(steps: Transition, length: int) -> Transition:
    """A rollout [T,N] whose columns, laid end to end, are cut every ``length`` steps."""
    extras, shape = dict(steps.extras), steps.reward.shape
    obs, next_obs = _records(steps.obs, extras.pop(STATE)), _records(steps.next_obs, extras.pop(NEXT_STATE))
    place = np.arange(steps.reward.size).reshape(shape, order="F")
    obs["chunk"], obs["time"] = np.divmod(place, min(length, shape[0]))
    obs["follows"][1:] = ~(steps.terminated | steps.truncated)[:-1]
    next_obs["chunk"] = place.size + place  # Each stands alone.
    return replace(steps, obs=obs, next_obs=next_obs, extras=extras)


def seen(obs: Array) -> Array:
    """The bare observations, whether or not they are in records."""
    bare: Array = obs["obs"] if obs.dtype.names else obs
    return bare


def _records(obs: Array, state: Array) -> Array:
    fields = [("obs", obs.dtype, obs.shape[2:]), ("state", state.dtype, state.shape[2:])]
    kind = np.dtype([*fields, ("chunk", np.int64), ("time", np.int64), ("follows", bool)], align=True)
    records = np.zeros(obs.shape[:2], kind)
    records["obs"], records["state"] = obs, state
    return records


class Chunks(NamedTuple):
    """Some steps, with their chunks side by side: the arguments of ``Recurrence.sequences``.

    Where a chunk is short, a step is repeated as padding. It is none of the ``rows``, so it reaches no loss.
    """

    obs: Array
    state: Array
    restart: Array
    rows: Array

    @classmethod
    def of(cls, records: Array) -> "Chunks":
        time, (chunks, column) = records["time"], np.unique(records["chunk"], return_inverse=True)
        grid = np.full((time.max() + 1, len(chunks)), -1)
        grid[time, column] = np.arange(len(records))
        restart = np.ones(grid.shape, bool)
        restart[1:] = ~records["follows"][grid[1:]] | (grid[:-1] < 0)
        return cls(records["obs"][grid], records["state"][grid], restart, time * len(chunks) + column)


def split_chunks(records: Array, count: int, rng: np.random.Generator | None = None) -> list[Array]:
    """The rows of up to ``count`` batches of whole chunks, which are shuffled if there is a generator."""
    chunks, column = np.unique(records["chunk"], return_inverse=True)
    rank = (np.arange(len(chunks)) if rng is None else rng.permutation(len(chunks)))[column]
    batch = rank * min(count, len(chunks)) // len(chunks)
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1])
