"""A model's state in each real env, brought up to date with every observation."""

import numpy as np

from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import Stateful


class Filter(Stateful):
    """An agent passes on its ``begin_episodes`` and ``after_step``, and calls ``update`` once in each ``act``."""

    def __init__(self, context: Context) -> None:
        self.state: Array | None = None
        self.action = np.zeros((context.num_envs, *context.actions.shape), context.actions.dtype)
        self.follows = np.zeros(context.num_envs, bool)
        """Whether an env's next observation is the result of ``action`` in ``state``."""

    def begin_episodes(self, envs: Array) -> None:
        self.follows[envs] = False

    def after_step(self, envs: Array, action: Array) -> None:
        if self.state is not None:
            self.action[envs], self.follows[envs] = action, True

    def update(self, model: Model, obs: Array, mask: Array | None) -> tuple[Array, Array | None]:
        """As ``model.start``, but with what the model remembers of each episode."""
        state, mask = model.start(obs, mask)
        if model.remembers():
            if self.state is not None and self.follows.any():
                state = np.array(state)
                state[self.follows] = model.filter(self.state, self.action, obs)[self.follows]
            self.state, self.follows[:] = state, False
        return state, mask
