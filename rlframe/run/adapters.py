"""Fits an env as its author wrote it to the one form that the loop reads, or refuses it."""

from contextlib import closing
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from rlframe.errors import InputError
from rlframe.run.masks import MaskRefusal, with_masks_in_info
from rlframe.run.scores import with_scores
from rlframe.run.wrappers import Adapter, layers

_SINGLE_ENVS = "let the factory make one env, and set env.num_envs and env.vector"


def adapted(env: Any, *, masked: bool = False, scoring: bool = False) -> Any:
    """See ``EnvFactory`` for ``masked`` and ``scoring``."""
    for layer in layers(env):
        normalizers = wrappers.vector.NormalizeObservation if isinstance(env, VectorEnv) else ()
        if isinstance(layer, (wrappers.NormalizeObservation, normalizers)) and layer.update_running_mean:
            raise InputError(
                "NormalizeObservation keeps statistics that are not saved with the policy, so evaluation would show "
                "it other numbers; drop the wrapper and set agent.normalize_obs=true"
            )
    if isinstance(env, VectorEnv):
        _adapt_members(env)
    return with_scores(with_masks_in_info(env, expected=masked), as_reward=scoring)


def _adapt_members(env: VectorEnv) -> None:
    if not (hasattr(env, "single_observation_space") and hasattr(env, "single_action_space")):
        raise InputError(
            f"{type(env).__name__} has no single_observation_space and single_action_space, so it is no vector env "
            f"of Gymnasium 1 (SuperSuit's are not); {_SINGLE_ENVS}"
        )
    inner, same_step = env.unwrapped, autoreset_mode(env) is AutoresetMode.SAME_STEP
    if isinstance(inner, SyncVectorEnv):
        inner.envs = [adapted(_CopiesLast(one) if same_step else one) for one in inner.envs]
    elif isinstance(inner, AsyncVectorEnv):  # Its envs are out of reach, so one more stands for them.
        with closing(inner.env_fns[0]()) as one:
            if same_step and _reuses_array(one):
                problem = "write every observation into one array, so a reset would overwrite the final one"
            elif any(isinstance(x, Adapter) and not isinstance(x, MaskRefusal) for x in layers(adapted(one))):
                problem = "have reward wrappers, or a mask that is not in their info"
            else:
                return
        raise InputError(f"the envs in this AsyncVectorEnv {problem}; {_SINGLE_ENVS}")


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """Gymnasium's vector envs share their metadata with their class, so the attribute is the better witness."""
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def _reuses_array(env: Any) -> bool:
    first, second = (_arrays(env.reset(seed=seed)[0]) for seed in (0, 1))
    return any(map(np.shares_memory, first, second))


def _arrays(obs: Any) -> list[Any]:
    if isinstance(obs, dict | tuple):
        return [array for part in (obs.values() if isinstance(obs, dict) else obs) for array in _arrays(part)]
    return [obs] if isinstance(obs, np.ndarray) else []


class _CopiesLast(Adapter, gymnasium.Wrapper[Any, Any, Any, Any]):
    """In same-step mode Gymnasium resets an env before it reads the final observation and info."""

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return (deepcopy(result[0]), *result[1:4], dict(result[4])) if result[2] or result[3] else result
