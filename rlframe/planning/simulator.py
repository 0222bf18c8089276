"""An env's own ``step`` as a model.

Nothing is copied, since copies of MuJoCo and Box2D envs silently lose their state. One spare env is
put into the state that an observation shows, and it must first prove that this repeats real steps.
"""

from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlframe.compiled.proof import TOLERANCE
from rlframe.errors import InputError, RunError
from rlframe.interfaces.context import Context
from rlframe.interfaces.model import Model, Outcome
from rlframe.interfaces.records import Array
from rlframe.planning.table import RANDOM_DRAWS
from rlframe.run.masks import MASK, read_masks, refuse_empty
from rlframe.spaces import Observations

Env = gymnasium.Env[Any, Any]
TRIAL_STEPS = 128

_ADVICE = "give the env a method `set_observation(obs)`, or use a learned model"


def _set_state(env: Any, obs: Any) -> None:
    env.state = obs.astype(np.float64) if isinstance(obs, np.ndarray) and obs.dtype.kind == "f" else deepcopy(obs)


def _set_cart_pole(env: Any, obs: Array) -> None:
    env.state, env.steps_beyond_terminated = obs.astype(np.float64), None


def _set_angles(count: int, env: Any, obs: Array) -> None:
    """The observation holds the cosine and sine of each angle, and then the speeds."""
    cosines, sines, speeds = obs[: 2 * count : 2], obs[1 : 2 * count : 2], obs[2 * count :]
    env.state = np.concatenate([np.arctan2(sines, cosines, dtype=np.float64), speeds])


_CLASSIC_CONTROL: dict[str, Callable[[Any, Any], None]] = {
    "CartPoleEnv": _set_cart_pole,
    "PendulumEnv": partial(_set_angles, 1),
    "AcrobotEnv": partial(_set_angles, 2),
}


def _setter(env: Any) -> Callable[[Any], None]:
    """What puts an unwrapped env into the state that a raw observation shows."""
    if hasattr(env, "set_observation"):
        return partial(env.set_observation)
    if hasattr(env, "state"):
        known = (_CLASSIC_CONTROL[cls.__name__] for cls in type(env).__mro__ if cls.__name__ in _CLASSIC_CONTROL)
        return partial(next(known, _set_state), env)
    raise InputError(f"{type(env).__name__} cannot be put into the state that an observation shows; {_ADVICE}")


def raw_observations(observations: Observations, obs: Array) -> Any:
    """Undoes the encoding. The result is a copy in the env's own type, since an env may keep it and step in place."""
    space = observations.space
    if not isinstance(space, spaces.Box):
        return [spaces.unflatten(space, row) for row in obs.copy()]
    obs = obs if observations.parts[0].origin is None else obs + observations.origin
    return obs.astype(space.dtype).reshape(len(obs), *space.shape)


class Simulator(Model):
    """Its states are observations."""

    transient = ("env", "masked")

    def __init__(self, context: Context) -> None:
        assert context.make_env is not None
        self.context, self.env = context, context.make_env()
        self.masked = context.masked
        """It becomes true at the first mask, which may come only from ``step``."""
        try:
            self.env.reset(seed=0)
            self._set = _setter(self.env.unwrapped)
            with closing(context.make_env()) as real:
                self._prove(real)
        except (InputError, RunError):
            self.env.close()
            raise

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> Outcome:
        context, env = self.context, self.env
        env.np_random, before = rng, rng.bit_generator.state
        results = []
        for row, ready in zip(
            raw_observations(context.observations, state), context.actions.decode(action), strict=True
        ):
            self._set(row)
            obs, reward, terminated, _, info = env.step(ready)  # The spare env's time limit means nothing.
            results.append(self._read((obs, reward, terminated, False, info)))
        if self.draws == 1 and rng.bit_generator.state != before:
            self.draws = RANDOM_DRAWS
        return _joined(results)

    def _read(self, result: tuple[Any, ...]) -> tuple[Any, ...]:
        """Copies at once, since an env may write each step into the same arrays."""
        (obs, reward, terminated, truncated, info), context = result, self.context
        self.masked |= MASK in info and not context.actions.continuous
        mask = self._mask(info, bool(terminated or truncated)) if self.masked else None
        return context.observations.encode([obs])[0], reward, terminated, mask

    def _mask(self, info: dict[str, Any], ended: bool) -> Array:
        try:
            refuse_empty(mask := read_masks([info], self.context.actions), self.context.actions, ended)
        except ValueError as error:
            raise RunError(f"in a step of the simulator, {error}") from error
        return np.asarray(mask[0])

    def _prove(self, real: Env) -> None:
        """Repeat real steps out of order, each from its observation and random numbers alone."""
        name, trials = type(real.unwrapped).__name__, self._play(real)
        for obs, action, rng, expected in reversed(trials):
            try:
                found = self.step(obs, action, rng)
            except Exception as error:
                raise InputError(f"{name} fails when it is set from an observation ({error!r}); {_ADVICE}") from error
            for what, one, other in zip(("observation", "reward", "end", "mask"), found, expected, strict=True):
                if one is not None and other is not None and not np.allclose(one, other, TOLERANCE, TOLERANCE):
                    raise InputError(
                        f"{name} loses its state when it is set from an observation: the same step gives another "
                        f"{what}. The observation hides something, or a wrapper changes it; {_ADVICE}"
                    )

    def _play(self, real: Env) -> list[tuple[Array, Array, np.random.Generator, Outcome]]:
        context, trials, over = self.context, [], True
        rng = np.random.default_rng(0)  # Whether an env is accepted does not depend on the run's seed.
        for step in range(TRIAL_STEPS):
            if over:
                first, info = real.reset(seed=step + 1)
                obs, _, _, mask = _joined([self._read((first, 0, False, False, info))])
            action, stream = context.actions.random(rng, 1, mask), deepcopy(real.np_random)
            result = real.step(context.actions.decode(action)[0])
            outcome = _joined([self._read(result)])
            trials.append((obs, action, stream, outcome))
            obs, mask, over = outcome.state, outcome.mask, result[2] or result[3]
        return trials


def _joined(results: list[tuple[Any, ...]]) -> Outcome:
    obs, reward, terminated, mask = zip(*results, strict=True)
    rewards, endings = np.array(reward, np.float64).reshape(len(obs)), np.array(terminated, np.float64)
    masks = None if mask[-1] is None else np.array([np.ones_like(mask[-1]) if one is None else one for one in mask])
    return Outcome(np.array(obs), rewards, endings, masks)
