"""The public toolkit of a plugin for ``env.vector``."""

from rlframe.machine import cores
from rlframe.run.envs.batch import Envs, Episodes
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.envs.native import NativeEnvs
from rlframe.run.envs.restoring import is_standard
from rlframe.run.envs.workers import WorkerEnvs
from rlframe.run.factory import Env, EnvFactory
from rlframe.run.memory import make_numbered
from rlframe.run.seeds import seeded_globals

__all__ = [
    "Env",
    "EnvFactory",
    "Envs",
    "Episodes",
    "LocalEnvs",
    "NativeEnvs",
    "WorkerEnvs",
    "cores",
    "is_standard",
    "make_numbered",
    "seeded_globals",
]
