from typing import ClassVar

from gymnasium.vector import VectorEnv

from rlframe import VectorSpec
from rlframe.spaces import Actions, Observations
from rlframe.vectors import Env, EnvFactory, Envs, LocalEnvs, make_numbered


class Sync(VectorSpec):
    """In this process, in turn."""

    evaluation_width: ClassVar[int | None] = 10

    def make(self, factory: EnvFactory, count: int) -> VectorEnv | None:
        """An id that has no single env runs in its own vector version."""
        if factory.make or factory.registration.entry_point:
            return None
        return VectorSpec.from_config("rlframe:native").make(factory, count)

    def open(self, first: Env, factory: EnvFactory, count: int, observations: Observations, actions: Actions) -> Envs:
        return LocalEnvs([first, *make_numbered(factory, range(1, count), 1)], observations, actions)
