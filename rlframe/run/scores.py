"""Reported returns are the env's own. A wrapper that clips or scales rewards changes only what is learned from."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorRewardWrapper, VectorWrapper

from rlframe.run.wrappers import Adapter, Spliced, layers, wrap_layer

SCORE = "rlframe_score"
"""The key in ``info`` of a step's reward before any reward wrapper."""

_REWARD_WRAPPERS = (
    gymnasium.RewardWrapper,
    wrappers.NormalizeReward,
    VectorRewardWrapper,
    wrappers.vector.NormalizeReward,
)


def with_scores(env: Any, *, as_reward: bool = False) -> Any:
    """``env``, wrapped if it has reward wrappers. With ``as_reward``, the score takes the place of their result."""
    if isinstance(inner := env.unwrapped, SyncVectorEnv) and any(map(has_scores, inner.envs)):
        members = _MemberMeter(inner)
        return _VectorScored(wrap_layer(env, inner, lambda _: members), members, as_reward)
    found: list[Any] = [layer for layer in layers(env) if isinstance(layer, _REWARD_WRAPPERS)]
    if not found or hasattr(env.unwrapped, "reward_space"):  # A reward that is a vector needs its wrapper.
        return env
    is_vector = isinstance(env, VectorEnv)
    meter = found[-1].env = (_VectorMeter if is_vector else _Meter)(found[-1].env)
    return (_VectorScored if is_vector else _Scored)(env, meter, as_reward)


def has_scores(env: Any) -> bool:
    return any(isinstance(layer, _Scoring) for layer in layers(env))


class _Metering(Spliced):
    """Below the reward wrappers. It sums, since a wrapper above may repeat an action."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, _metered=[0.0])  # In a list, since setting an attribute here is slow.

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._metered[0] = self._metered[0] + np.asarray(result[1], np.float64)
        return result


class _Scoring(Adapter):
    def __init__(self, env: Any, meter: _Metering, as_reward: bool) -> None:
        super().__init__(env)
        self._total, self._as_reward = meter._metered, as_reward

    def step(self, action: Any) -> Any:
        self._total[0] = 0.0
        obs, reward, terminated, truncated, info = self.env.step(action)
        score = self._total[0]
        return obs, score if self._as_reward else reward, terminated, truncated, info | {SCORE: score}


class _Meter(_Metering, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _Scored(_Scoring, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorMeter(_Metering, VectorWrapper):
    pass


class _MemberMeter(_VectorMeter):
    """Around a vector env whose single envs report their scores. One that was just reset did so in its final info."""

    def step(self, action: Any) -> Any:
        *_, info = result = self.env.step(action)
        self._metered[0] = np.zeros(self.num_envs) + info.get(SCORE, 0) + info.get("final_info", {}).get(SCORE, 0)
        return result


class _VectorScored(_Scoring, VectorWrapper):
    pass
