"""Where the copies of an env run: the kind of plugin that ``env.vector`` names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from rlframe.wiring import registry
from rlframe.wiring.component import Component

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.vector import VectorEnv

    from rlframe.run.envs.batch import Envs
    from rlframe.run.factory import EnvFactory
    from rlframe.spaces import Actions, Observations


class VectorSpec(Component):
    """A subclass defines ``make``, to give a Gymnasium vector env, or ``open``, to step the copies in its own way."""

    kind = "vector"
    has_torch_code = False

    vector_wrappers: ClassVar[bool] = False
    """Whether ``env.wrappers`` are vector wrappers, to go around what ``make`` gives."""
    evaluation_width: ClassVar[int | None] = None
    """The most episodes that an evaluation plays side by side; None is ``env.num_envs``."""
    check_env: ClassVar[str] = "CartPole-v1"
    """The id on which ``rlframe check`` tries it. Its starts are random, and random actions soon end an episode."""

    def make(self, factory: EnvFactory, count: int) -> VectorEnv | None:
        """A vector env of ``count`` copies, without ``env.wrappers``. None leaves the first env to the factory."""
        return None

    def open(
        self, first: Env[Any, Any], factory: EnvFactory, count: int, observations: Observations, actions: Actions
    ) -> Envs:
        """``count`` copies of the single env ``first``. It becomes one of them, or is closed here."""
        raise NotImplementedError(f"{type(self).__name__} defines no open, and its make gave no vector env")

    def for_evaluation(self) -> VectorSpec:
        """Where evaluation's envs run."""
        return self

    def __eq__(self, other: object) -> bool:
        """It equals its name, as in ``config.env.vector == "sync"``."""
        return registry.name_of(type(self)) == other if isinstance(other, str) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(registry.name_of(type(self)))
