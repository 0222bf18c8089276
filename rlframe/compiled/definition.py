"""What the author of a compiled env writes."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from pydantic import ConfigDict

from rlframe.compiled.draws import uniform
from rlframe.wiring.component import Component
from rlframe.wiring.documents import plain
from rlframe.wiring.spec import validate

if TYPE_CHECKING:
    from gymnasium import Env, Space

    from rlframe.arrays import Array
    from rlframe.compiled.gymnasium_envs import CompiledSingleEnv, CompiledVectorEnv


class Spaces(NamedTuple):
    observation: Space[Any]
    action: Space[Any]
    state: Array | None = None
    """What ``reset`` is given. By default zeros of the observation's shape, as float64 or, for integers, int64."""


class CompiledEnv(Component):
    """The rules of one env. Its fields are the env's kwargs. Register ``make`` as both of Gymnasium's entry points.

    ``reset``, ``step``, ``observe`` and ``recover`` are compiled as kernels. In them ``self`` has only the numeric
    fields and the ``constants``, and all that changes during an episode is in ``state``.
    """

    model_config = ConfigDict(ignored_types=(type(uniform),))  # A method may be marked as a kernel, but need not be.

    kind = "compiled_env"
    has_torch_code = False

    stands_for: ClassVar[str | None] = None
    """``module:Class`` of a Gymnasium env with the same rules, in whose place it then runs."""

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def reset(self, state: Array, rng: Array) -> None:
        """Write the first state of an episode."""

    @abstractmethod
    def step(self, state: Array, action: Any, rng: Array) -> tuple[float, bool]:
        """Change the state. Returns the reward, and whether the episode terminates."""

    def observe(self, state: Array, obs: Array) -> None:
        """Write the observation into ``obs``, which holds zeros. By default it is the state."""
        for index in range(obs.size):
            obs.flat[index] = state.flat[index]

    def recover(self, obs: Array, state: Array) -> None:
        """Write the state that an observation shows. An env with its own ``observe`` needs this to be a model."""
        for index in range(obs.size):
            state.flat[index] = obs.flat[index]

    def constants(self) -> dict[str, Any]:
        """Further numbers and arrays that the kernels read from ``self``, such as a map."""
        return {}

    def render(self, state: Array) -> Array:
        """An RGB picture, uint8 [H,W,3]. It is plain Python, and only videos need it."""
        raise NotImplementedError

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """With these kwargs, or an InputError that names each mistake."""
        return validate(cls, plain(settings))

    @classmethod
    def like(cls, env: Env[Any, Any]) -> Self:
        """With the settings of an env that it ``stands_for``. Raises an InputError for those that it cannot honour."""
        raise NotImplementedError(f"{cls.__name__} sets stands_for, but does not define like")

    @classmethod
    def defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(CompiledEnv, method)

    @classmethod
    def make(
        cls,
        num_envs: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> CompiledSingleEnv | CompiledVectorEnv:
        """A Gymnasium env or, with ``num_envs``, a vector env."""
        from rlframe.compiled.gymnasium_envs import CompiledSingleEnv, CompiledVectorEnv

        rules = cls.of(**settings)
        if num_envs is None:
            return CompiledSingleEnv(rules, max_episode_steps, render_mode)
        return CompiledVectorEnv(rules, num_envs, max_episode_steps, render_mode)
