"""How to start an episode so that it can be started again, for simulators on which ``reset(seed=...)`` falls short."""

import sys
from typing import Any

import numpy as np

from rlframe.interfaces.records import Array


class Engine:
    """The usual case: the seed says it all."""

    def origin(self, env: Any) -> Array | None:
        """What the next episode of an env that has played one starts from, besides its seed."""
        return None

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        return env.reset(seed=seed)


class _Atari(Engine):
    """A seed makes ALE load its ROM again, which is slow. So later episodes start from the emulator's saved state."""

    def origin(self, env: Any) -> Array:
        return np.frombuffer(env.unwrapped.ale.cloneState(include_rng=True).serialize(), np.uint8)

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        if origin is None or seed is None:
            return env.reset(seed=seed)
        env.unwrapped.ale.restoreState(sys.modules["ale_py"].ALEState(origin.tobytes()))
        env.unwrapped.np_random = np.random.default_rng(seed)
        return env.reset()


class _Box2D(Engine):
    """These envs keep one world for all episodes, and the order of its contacts depends on the earlier ones."""

    def reset(self, env: Any, seed: int | None, origin: Array | None) -> Any:
        inner = env.unwrapped
        inner._destroy()
        inner.world = type(inner.world)(gravity=inner.world.gravity.copy())
        return env.reset(seed=seed)


_ENGINES = {
    "ale_py.env.AtariEnv": _Atari,
    "gymnasium.envs.box2d.bipedal_walker.BipedalWalker": _Box2D,
    "gymnasium.envs.box2d.car_racing.CarRacing": _Box2D,
}


def engine_of(env: Any) -> Engine:
    names = (f"{cls.__module__}.{cls.__name__}" for cls in type(env.unwrapped).__mro__)
    return next((_ENGINES[name] for name in names if name in _ENGINES), Engine)()
