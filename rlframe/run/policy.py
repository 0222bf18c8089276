"""A trained policy, apart from its run."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.garbage_collection import collect_if_grown, collector_paused
from rlframe.interfaces.agent import Agent, AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array, action_of
from rlframe.interfaces.state import State, capture, restore
from rlframe.run import seeds, store
from rlframe.run.codecs import Codecs, describe_spaces
from rlframe.run.config import EnvConfig, RunConfig
from rlframe.run.envs import NotFinite
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.folder import RunFolder
from rlframe.run.identity import factory_identity, in_use
from rlframe.run.imports import distrusting
from rlframe.run.masks import MASK
from rlframe.run.memory import check_agent_memory
from rlframe.run.provenance import with_same_plugins
from rlframe.run.seeds import seeded_globals
from rlframe.run.wrappers import single_spaces
from rlframe.wiring.spec import validate

RunPath = str | os.PathLike[str]

_ACTING = threading.RLock()
"""An agent acts in buffers of its own, and draws by swapping torch's generator, so policies take turns."""
_ONLY_ENV, _NO_REWARD = np.zeros(1, np.int64), np.zeros(1)

log = logging.getLogger("rlframe")


def policy_record(provenance: State, config: RunConfig, context: Context, agent: Agent, step: int) -> State:
    """What a policy file holds. Refuses a policy that has gone bad, so that it overwrites no good one."""
    state = capture(agent.policy_state(), "agent")
    for name, array in _arrays(state, ""):
        if array.dtype.kind == "f" and array.size and np.isnan(array.max()):
            raise NotFinite(f"the agent's {name} is nan")
    return provenance | {"step": step, "config": config.stored(), "spaces": describe_spaces(context), "agent": state}


def _arrays(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, np.ndarray):
        yield name.lstrip("."), value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(item, f"{name}.{key}")


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    record: State
    spec: AgentSpec

    @classmethod
    @contextmanager
    def opened(cls, run: RunPath, *, best: bool = False) -> Iterator["PolicyFile"]:
        """A policy file, or a run folder's last or best one. Within the block, nothing beside it can be imported."""
        folder = RunFolder(run)
        path = (folder.best if best else folder.policy) if folder.path.is_dir() else folder.path
        if not path.is_file():
            hint = "; the run has saved none yet" if folder.config.exists() else ""
            raise InputError(f"there is no policy at {path}{hint}")
        with distrusting(path.parent):
            record = store.load(path, "policy")
            spec = AgentSpec.from_config(with_same_plugins(record["config"]["agent"], record["plugins"]))
            with seeded_globals(record["config"]["seed"], seeds.EVALUATION):
                yield cls(path, record, spec)

    def codecs(self) -> Codecs:
        return Codecs.stored(self.spec, self.record["spaces"])

    def env_factory(self, env: MakeEnv | None) -> EnvFactory:
        """The run's settings belong to the run's own env. Any other factory's env is taken as it is."""
        stored = self.record["config"]["env"]
        own = self._factory(stored | ({} if env is None else {"id": None}), env)
        settings = [key for key in ("kwargs", "wrappers", "max_episode_steps") if stored[key]]
        if env is None or not settings or self.record.get("factory") == factory_identity(env) is not None:
            return own
        plain = {"num_envs": stored["num_envs"], "vector": stored["vector"]}
        factory, applied = self._factory(plain, env), []
        overridden = stored["kwargs"].keys() & getattr(env, "keywords", {}).keys()
        if "factory" not in self.record and stored["id"] is None and not overridden:  # Format 1 did not record it.
            factory, applied = own, settings
        elif stored["wrappers"] and not self._fits(factory):
            factory, applied = self._factory(plain | {"wrappers": stored["wrappers"]}, env), ["wrappers"]
        fates = [f"env.{key} {'is' if key in applied else 'is not'} applied to it" for key in settings]
        log.warning("this factory is not known to be the one that the run was trained with; %s", ", ".join(fates))
        return factory

    def _factory(self, settings: State, env: MakeEnv | None) -> EnvFactory:
        try:
            config = validate(EnvConfig, settings)
        except InputError as error:
            raise InputError(*error.under("env")) from None
        return EnvFactory(config, env, seed=self.record["config"]["seed"], masked=self.record["spaces"]["masked"])

    def _fits(self, factory: EnvFactory) -> bool:
        with closing(factory.first(1)) as env, suppress(InputError):
            self.codecs().refuse_other_spaces(*single_spaces(env))
            return True
        return False

    def build(self, *, num_envs: int, env: MakeEnv | None, device: str, seed: int | None) -> tuple[Agent, Context]:
        config, (observations, actions) = self.record["config"], self.codecs()
        make_env = None
        if self.spec.acts_with_env:
            make_env = env if isinstance(env, EnvFactory) else self.env_factory(env)
        context = Context(
            observations=observations,
            actions=actions,
            num_envs=num_envs,
            steps=config["steps"],
            seed=seeds.branch(config["seed"] if seed is None else seed, seeds.POLICY),
            masked=self.record["spaces"]["masked"],
            learning=False,
            device=device,
            executor=config["executor"],
            make_env=make_env,
        )
        check_agent_memory(self.spec, context)
        collect_if_grown()
        with collector_paused():
            agent = self.spec.build(context)
        restore(agent, self.record["agent"])
        agent.keep_only(self.record["agent"])
        return agent, context


class Policy:
    """``policy(obs)`` maps one raw observation to an action that is ready for ``env.step``."""

    def __init__(self, agent: Agent, context: Context, name: str, *, needs_reward: bool = False) -> None:
        self.agent, self.context, self.name, self.needs_reward = agent, context, name, needs_reward
        self.observation_space, self.action_space = context.observations.space, context.actions.space
        self.reset()

    def reset(self) -> None:
        """Say that the next observation begins an episode, for a policy that remembers. A new policy is at one."""
        with _ACTING:
            self.agent.begin_episodes(_ONLY_ENV)
            self._last_action: Array | None = None

    def __call__(self, obs: Any, mask: Any = None, *, explore: bool = False, reward: float | None = None) -> Any:
        """``mask`` is the env's action mask, unless ``obs`` holds it; ``explore`` samples as in training.

        ``reward`` is what the last action paid, for a policy whose memory takes that.
        """
        context = self.context
        try:
            encoded = context.observations.encode([obs])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"the policy takes one observation of {self.observation_space!s:.150}: {error}") from error
        if not np.isfinite(encoded).all():
            raise InputError("the observation is not finite")
        if mask is None and not context.actions.continuous and isinstance(obs, Mapping):
            mask = obs.get(MASK)
        if mask is not None:
            mask = self._encoded(mask)
        elif context.masked and context.observations.form == "array":
            warnings.warn("this policy was trained with action masks; pass the env's as `mask`", stacklevel=2)
        with _ACTING:
            if self._last_action is not None:
                self.agent.after_step(_ONLY_ENV, self._last_action, self._checked(reward))
            self._last_action = action_of(self.agent.act(encoded, explore=explore, mask=mask))
            return context.actions.decode(self._last_action)[0]

    def _checked(self, reward: Any) -> Array:
        if reward is None and self.needs_reward:
            raise InputError("this policy remembers rewards; pass the last one as `reward`, or call reset() first")
        if reward is None:
            return _NO_REWARD
        if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf" or not np.isfinite(reward):
            raise InputError(f"the reward should be one finite number, but is {reward!r:.80}")
        return np.asarray(reward, float).reshape(1)

    def _encoded(self, mask: Any) -> Array:
        try:
            encoded = self.context.actions.encode_mask([mask])
        except ValueError as error:
            raise InputError(str(error)) from error
        if not self.context.actions.allows_any(encoded)[0]:
            raise InputError("the mask should allow an action")
        return encoded

    def __repr__(self) -> str:
        return f"<Policy {self.name}: {self.observation_space!s:.80} -> {self.action_space!s:.80}>"


def load_policy(
    run: RunPath,
    *,
    best: bool = False,
    env: MakeEnv | None = None,
    device: str = "cpu",
    seed: int | None = None,
) -> Policy:
    """The policy in a policy file, or a run's last one (with ``best``, its best by evaluation).

    No env is made, unless the agent searches one to act; ``env`` is then its factory, if it has no id.
    """
    with PolicyFile.opened(run, best=best) as file, in_use(env):
        agent, context = file.build(num_envs=1, env=env, device=device, seed=seed)
    return Policy(agent, context, file.record["config"]["agent"]["name"], needs_reward=file.spec.acts_on_reward)
