"""N envs behind one interface, wherever they run."""

from collections.abc import Callable
from dataclasses import replace

from gymnasium.vector import VectorEnv

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.records import FIELDS
from rlframe.run.codecs import Codecs
from rlframe.run.envs.batch import EnvFailure, Envs, NotFinite, refuse_repeats
from rlframe.run.envs.native import NativeEnvs
from rlframe.run.factory import EnvFactory
from rlframe.run.scores import has_scores
from rlframe.run.wrappers import describe_env, single_spaces
from rlframe.spaces import Actions, Observations

__all__ = ["EnvFailure", "Envs", "NotFinite", "open_envs", "refuse_repeats"]


def open_envs(
    factory: EnvFactory,
    agent: AgentSpec,
    count: int,
    codecs: Codecs | None = None,
    check: Callable[[Observations, Actions, int], None] = lambda *_: None,
) -> Envs:
    """``count`` envs, unless the user's factory makes a vector env of its own size.

    A trained agent brings its ``codecs``. ``check`` may refuse them, and the number of envs, before the rest are made.
    """
    if isinstance(agent.info_keys, str):
        raise InputError(("agent", f"info_keys should be a tuple, as in ({agent.info_keys!r},)"))
    if taken := [key for key in agent.info_keys if key in (*FIELDS, "extras")]:
        raise InputError(("agent", f"info_keys has {taken[0]!r}, as every transition does; rename it in a wrapper"))
    if factory.scoring:
        vector = factory.config.vector.for_evaluation()
        factory = replace(factory, config=factory.config.model_copy(update={"vector": vector}))
    first = factory.first(count)
    try:
        codecs = codecs or Codecs.of(agent, *single_spaces(first))
        codecs.refuse_other_spaces(*single_spaces(first))
        check(*codecs, first.num_envs if isinstance(first, VectorEnv) else count)
        if agent.acts_on_reward and has_scores(first):
            problem = "acts on rewards, but a reward wrapper changes them in training and not in evaluation"
            raise InputError(
                ("agent", f"{problem}; drop one of the two, or make the wrapper a plain gymnasium.Wrapper")
            )
        description = describe_env(first)
        if isinstance(first, VectorEnv):
            envs: Envs = NativeEnvs(first, *codecs)
        else:
            envs = factory.config.vector.open(first, factory, count, *codecs)
    except BaseException:
        first.close()
        raise
    envs.description, envs.info_keys = description, () if factory.scoring else agent.info_keys
    return envs
