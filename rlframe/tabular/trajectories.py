"""The steps of each env's unfinished episode."""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import Stateful


class Trajectories(Stateful):
    """Holds any named arrays as [N,T,...], and grows with the longest episode."""

    def __init__(self, num_envs: int) -> None:
        self.lengths = np.zeros(num_envs, np.int64)
        self.fields: dict[str, Array] = {}

    def add(self, env: Array, **step: Array) -> Array:
        """Append one step for each of ``env`` [n]. Returns how many steps each now holds."""
        at = self.lengths.take(env)
        longest = int(at[at.argmax()])
        for name, values in step.items():
            held = self.fields.get(name)
            if held is None or held.shape[1] == longest:
                grown = np.zeros((len(self.lengths), max(1, 2 * longest), *values.shape[1:]), values.dtype)
                if held is not None:
                    grown[:, :longest] = held
                held = self.fields[name] = grown
            held[env, at] = values
        self.lengths[env] = lengths = at + 1
        return lengths

    def take(self, envs: Array) -> dict[str, Array]:
        """Remove the steps of ``envs``, and lay them end to end.

        The result also has ``env``, and ``left``: how many steps of the same env follow each.
        """
        lengths = self.lengths[envs]
        self.lengths[envs] = 0
        env, ends = envs.repeat(lengths), lengths.cumsum()
        left = ends.repeat(lengths) - 1 - np.arange(len(env))
        at = lengths.repeat(lengths) - 1 - left
        return {name: held[env, at] for name, held in self.fields.items()} | {"env": env, "left": left}


def first_visits(env: Array, key: Array) -> Array:
    """Whether each step is the first of its env with that ``key``, a state or a pair; all [T]."""
    first = np.zeros(len(key), bool)
    first[np.unique(env * (key.max() + 1) + key, return_index=True)[1]] = True
    return first
