from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from rlframe import InputError
from rlframe.vectors import EnvFactory, cores
from rlframe_plugins.vectors.sync import Sync
from rlframe_plugins.vectors.time_limit import TimeLimit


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
        if str(spec.vector_entry_point).startswith("ale_py"):
            env = _atari(spec, count, factory.kwargs, limit)
        else:
            options: dict[str, Any] = factory.kwargs | ({"max_episode_steps": limit} if limit else {})
            env = gymnasium.make_vec(spec, count, "vector_entry_point", **options)
        if limit and env.spec:
            env.spec.max_episode_steps = limit  # Gymnasium leaves the registered one there, and evaluation reads it.
        return env


def _atari(spec: EnvSpec, count: int, options: dict[str, Any], limit: int | None) -> VectorEnv:
    if options.get("batch_size", 0) not in (0, count):
        raise InputError(("kwargs.batch_size", "is refused: all the envs step together"))
    # ALE would clip by itself, and the game's score would be lost.
    own: dict[str, Any] = {"num_threads": min(cores(), count)} | options | {"reward_clipping": False}
    own |= {"autoreset_mode": AutoresetMode.NEXT_STEP} if limit else {}
    env: Any = gymnasium.make_vec(spec, count, "vector_entry_point", **own)
    if limit:  # At a limit of its own, ALE's final observation lacks the last step's frames.
        # It has no such mode, but an env that was reset is not reset again.
        env.autoreset_mode = AutoresetMode.DISABLED
        env = TimeLimit(env, limit)
    return gymnasium.wrappers.vector.ClipReward(env, -1, 1) if options.get("reward_clipping", True) else env
