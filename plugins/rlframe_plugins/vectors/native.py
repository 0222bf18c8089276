from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rlframe import InputError
from rlframe.vectors import EnvFactory
from rlframe_plugins.vectors.sync import Sync


class Native(Sync):
    """In the env's own vector version. A factory's single envs run as with sync."""

    vector_wrappers = True
    evaluation_width = 1024

    def make(self, factory: EnvFactory, count: int) -> VectorEnv | None:
        if factory.make:
            return None
        spec, limit = factory.registration, factory.config.max_episode_steps
        if spec.vector_entry_point is None:
            raise InputError(("vector", f"{spec.id} has no native vector env; use sync or subprocess"))
        options: dict[str, Any] = factory.kwargs | ({"max_episode_steps": limit} if limit else {})
        if str(spec.vector_entry_point).startswith("ale_py") and options.get("reward_clipping", True):
            # ALE would clip by itself, and the game's score would be lost.
            options["reward_clipping"] = False
            env = gymnasium.make_vec(spec, count, "vector_entry_point", **options)
            return gymnasium.wrappers.vector.ClipReward(env, -1, 1)
        return gymnasium.make_vec(spec, count, "vector_entry_point", **options)
