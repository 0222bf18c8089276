"""N envs behind one interface, wherever they run."""

from gymnasium.vector import VectorEnv

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.run.envs.batch import EnvFailure, Envs, NotFinite, refuse_repeats
from rlframe.run.envs.local import LocalEnvs, OneEnv
from rlframe.run.envs.native import NativeEnvs
from rlframe.run.envs.workers import WorkerEnvs
from rlframe.run.factory import EnvFactory
from rlframe.spaces import Actions, Observations
from rlframe.spaces.description import Space
from rlframe.wiring.registry import name_of

__all__ = ["EnvFailure", "Envs", "NotFinite", "codecs", "open_envs", "refuse_repeats"]


def codecs(agent: AgentSpec, observation_space: Space, action_space: Space) -> tuple[Observations, Actions]:
    """The spaces as the agent takes them, or an InputError with all that does not fit."""
    problems = []
    try:
        observations = Observations(observation_space, agent.observations)
    except InputError as error:
        problems.append(("agent", f"{name_of(type(agent))} {error}"))
    try:
        actions = Actions(action_space, agent.actions)
    except InputError as error:
        problems.append(("agent", f"{name_of(type(agent))} {error}"))
    if problems:
        raise InputError(*problems)
    return observations, actions


def open_envs(factory: EnvFactory, agent: AgentSpec, count: int) -> Envs:
    """``count`` envs, unless the user's factory makes a vector env of its own size."""
    first = factory.first(count)
    try:
        if isinstance(first, VectorEnv):
            return NativeEnvs(first, *codecs(agent, first.single_observation_space, first.single_action_space))
        observations, actions = codecs(agent, first.observation_space, first.action_space)
        if factory.config.vector != "subprocess":
            kind = OneEnv if count == 1 else LocalEnvs
            return kind([first, *(factory() for _ in range(count - 1))], observations, actions)
    except BaseException:
        first.close()
        raise
    first.close()
    return WorkerEnvs(factory, count, observations, actions)
