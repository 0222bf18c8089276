"""The steps of each env's unfinished episode."""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State, Stateful


class Trajectories(Stateful):
    """Holds any named arrays as [N,T,...], and grows with the longest episode."""

    def __init__(self, num_envs: int) -> None:
        self.lengths = np.zeros(num_envs, np.int64)
        self.fields: dict[str, Array] = {}

    def add(self, env: Array, /, **step: Array) -> Array:
        """Append one step for each of ``env`` [n]. Returns how many steps each now holds."""
        at = self.lengths.take(env)
        longest = int(at[at.argmax()])
        for name, values in step.items():
            held = self.fields.get(name)
            if held is None or held.shape[1] == longest:
                shape = (len(self.lengths), max(1, 2 * int(self.lengths.max())), *values.shape[1:])
                # A mask that the earlier steps lack allowed everything.
                grown = (np.ones if name in ("mask", "next_mask") else np.zeros)(shape, values.dtype)
                if held is not None:
                    grown[:, :longest] = held
                held = self.fields[name] = grown
            held[env, at] = values
        self.lengths[env] = lengths = at + 1
        return lengths

    def state_dict(self) -> State:
        """Only the steps that are held, end to end."""
        steps = np.arange(longest := self.lengths.max()) < self.lengths[:, None]
        return {"lengths": self.lengths, "steps": {name: x[:, :longest][steps] for name, x in self.fields.items()}}

    def load_state_dict(self, state: State) -> None:
        self.lengths[:] = state["lengths"]
        steps = np.arange(self.lengths.max() + 1) < self.lengths[:, None]
        self.fields = {name: np.zeros((*steps.shape, *x.shape[1:]), x.dtype) for name, x in state["steps"].items()}
        for name, held in self.fields.items():
            held[steps] = state["steps"][name]

    def pop(self, env: int) -> dict[str, Array]:
        """Remove one env's steps, and give a copy of them."""
        length, self.lengths[env] = self.lengths[env], 0
        return {name: held[env, :length].copy() for name, held in self.fields.items()}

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
