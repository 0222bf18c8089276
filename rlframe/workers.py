"""The public toolkit of an agent that runs copies of itself in other processes, each with envs of its own."""

from rlframe.run.envs.batch import ENV_ERRORS, EnvFailure
from rlframe.run.envs.local import LocalEnvs
from rlframe.run.memory import make_numbered
from rlframe.run.processes import Channel, Code, Worker, dismiss, hire

__all__ = ["ENV_ERRORS", "Channel", "Code", "EnvFailure", "LocalEnvs", "Worker", "dismiss", "hire", "make_numbered"]
