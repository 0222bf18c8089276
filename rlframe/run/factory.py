"""Makes envs as a config describes them."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlframe.errors import InputError, missing_extra
from rlframe.run import seeds
from rlframe.run.adapters import adapted
from rlframe.run.config import EnvConfig
from rlframe.run.lookup import env_spec, wrapper_class
from rlframe.run.seeds import seed_globals
from rlframe.run.wrappers import with_time_limit
from rlframe.wiring.arguments import untagged

Env = gymnasium.Env[Any, Any]
AnyEnv = TypeVar("AnyEnv", bound=Env | VectorEnv)
MakeEnv = Callable[..., Env | VectorEnv]

_EXTRAS = {"mujoco": "mujoco", "box2d": "box2d", "opencv": "atari", "ale_py": "atari"}


@dataclass(frozen=True)
class EnvFactory:
    config: EnvConfig
    make: MakeEnv | None = None
    """The user's own factory, in place of the id."""
    seed: int = 0
    """The run's, for envs whose constructors draw from a global generator."""
    masked: bool = False
    """Whether the env is known to give action masks, even if its ``reset`` gives none."""
    scoring: bool = False
    """Whether rewards should be those that are reported, from before any reward wrapper."""

    def __post_init__(self) -> None:
        if self.make is None and self.config.id is None:
            raise InputError(("env", "has no id; add env=ID or, for an env made in code, pass env=factory in Python"))
        if self.make is not None and not callable(self.make):
            raise InputError(("env", "should be a function that makes a new env, such as `lambda: MyEnv()`"))

    @property
    def registration(self) -> EnvSpec:
        """What Gymnasium knows of the id."""
        return env_spec(str(self.config.id))

    @property
    def kwargs(self) -> dict[str, Any]:
        """``env.kwargs``, as the env's constructor takes them."""
        return dict(untagged(self.config.kwargs))

    def __call__(self) -> Env:
        """One env, with its wrappers."""
        if self.config.vector.vector_wrappers and self.config.wrappers:
            raise InputError(("env.wrappers", "are vector wrappers, but a single env is needed here; use vector: sync"))
        env = self._adapted(self._made())
        if isinstance(env, VectorEnv):
            env.close()
            raise InputError(("env", "a single env is needed here, but the factory makes a vector env"))
        return env

    def numbered(self, number: int) -> Env:
        """The env with this number among a run's, which is the same in whichever process it is made."""
        seed_globals(self.seed, seeds.CONSTRUCTION, number)
        return self()

    def first(self, count: int) -> Env | VectorEnv:
        """A vector env of ``count`` rows where the config or the factory calls for one, else the first of the envs."""
        seed_globals(self.seed, seeds.CONSTRUCTION, 0)
        with _explained():
            vector = self.config.vector.make(self, count)
            vector = None if vector is None else self._wrapped(vector)
        return self._adapted(self._made() if vector is None else vector)

    def _adapted(self, env: AnyEnv) -> AnyEnv:
        try:
            with _explained():
                return cast(AnyEnv, adapted(env, masked=self.masked, scoring=self.scoring))
        except InputError:
            env.close()
            raise

    def _made(self) -> Env | VectorEnv:
        config = self.config
        with _explained():
            if self.make:
                env = self.make(**self.kwargs)
                if not isinstance(env, gymnasium.Env | VectorEnv):
                    raise InputError(f"the factory should return a Gymnasium env, not a {type(env).__name__}")
                for space in ("observation_space", "action_space"):
                    if not hasattr(env, space):
                        raise InputError(f"the factory's env has no {space}")
                if config.max_episode_steps and isinstance(env, VectorEnv):
                    raise InputError(("max_episode_steps", "cannot be set on a factory's vector env"))
                if config.max_episode_steps:
                    env = with_time_limit(env, config.max_episode_steps)
                return self._wrapped(env)
            options: dict[str, Any] = {"max_episode_steps": config.max_episode_steps, "disable_env_checker": True}
            return self._wrapped(gymnasium.make(self.registration, **options | self.kwargs))

    def _wrapped(self, env: AnyEnv) -> AnyEnv:
        for wrapper in self.config.wrappers:
            # A list in a file stands for the tuple that wrappers ask for.
            options = {
                key: tuple(value) if isinstance(value, list) else value for key, value in untagged(wrapper).items()
            }
            env = wrapper_class(options.pop("name"), vector=isinstance(env, VectorEnv))(env, **options)
        return env


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(*error.under("env")) from None
    except (Exception, SystemExit) as error:
        missing = isinstance(error, gymnasium.error.DependencyNotInstalled | ImportError)
        if missing and (package := re.search("|".join(_EXTRAS), str(error).lower())) and "v3" not in str(error):
            raise InputError(("env", missing_extra(_EXTRAS[package[0]]))) from error
        line = traceback.extract_tb(error.__traceback__)[-1]  # A bare assert says nothing but its own text.
        cause = str(error) if isinstance(error, Exception) else ""
        cause = cause or f"`{line.line}` ({line.filename}, line {line.lineno})"
        raise InputError(("env", f"could not be made: {type(error).__name__}: {cause}")) from error
