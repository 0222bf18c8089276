from dataclasses import replace

import numpy as np

from rlframe import Array, Context, RolloutBuffer, RolloutBufferSpec, State, Transition


class OnPolicy(RolloutBufferSpec):
    """The steps since the last update, in order."""

    def build(self, context: Context) -> RolloutBuffer:
        return StepsSinceUpdate(context.num_envs)


class StepsSinceUpdate(RolloutBuffer):
    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.parts: list[Transition] = []
        self.size = 0

    def __len__(self) -> int:
        return self.size

    def add(self, transition: Transition) -> None:
        self.parts.append(transition)
        self.size += len(transition.reward)

    def extend(self, steps: Transition) -> None:
        self.add(steps)

    def drain(self, steps: int) -> Transition:
        """Where envs took unequal numbers of steps, their runs are laid end to end down the columns.

        The few steps beyond ``steps`` × N are dropped, since the next update would find them off-policy.
        """
        held = Transition.concatenate(self.parts)
        self.parts, self.size = [], 0
        if len(held) == steps * self.num_envs and (held.env.reshape(steps, -1) == np.arange(self.num_envs)).all():
            return held.map(lambda array: array.reshape(steps, self.num_envs, *array.shape[1:]))
        order = np.argsort(held.env[: steps * self.num_envs], kind="stable")
        seam = np.append(np.diff(held.env[order]) != 0, False)
        seam[steps - 1 :: steps] = False  # The foot of a column stops a trace anyway.
        held.truncated[order[seam]] = True
        grid = order.reshape(self.num_envs, steps).T
        return held.map(lambda array: array.take(grid, 0))

    def truncate(self, envs: Array) -> None:
        if self.parts:
            held = Transition.concatenate(self.parts)
            newest = np.full(self.num_envs, -1)
            np.maximum.at(newest, held.env, np.arange(len(held)))
            self.parts = [replace(held, truncated=held.truncated | np.isin(np.arange(len(held)), newest[envs]))]

    def state_dict(self) -> State:
        return Transition.concatenate(self.parts).arrays() if self.parts else {}

    def load_state_dict(self, state: State) -> None:
        self.parts = [Transition(**state)] if state else []
        self.size = sum(map(len, self.parts))
