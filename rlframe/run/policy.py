"""A trained policy, apart from its run."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlframe.collector import collect_if_grown, collector_paused
from rlframe.errors import InputError
from rlframe.interfaces.agent import Agent, AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.records import Array
from rlframe.interfaces.state import State
from rlframe.run import seeds, store
from rlframe.run.config import EnvConfig, RunConfig
from rlframe.run.envs import NotFinite, codecs
from rlframe.run.factory import EnvFactory, MakeEnv
from rlframe.run.folder import RunFolder
from rlframe.run.provenance import provenance, refuse_imports_from, with_same_plugins
from rlframe.spaces import describe_space, space_from_description
from rlframe.wiring.spec import validate

RunPath = str | os.PathLike[str]


def describe_spaces(context: Context) -> State:
    return {
        "observation": describe_space(context.observations.space),
        "action": describe_space(context.actions.space),
        "masked": context.masked,
    }


def refuse_other_spaces(saved: State, observation_space: Any, action_space: Any) -> None:
    for name, space in ("observation", observation_space), ("action", action_space):
        if (trained := space_from_description(saved[name])) != space:
            raise InputError(("env", f"has the {name} space {space!s:.150}, but the run's was {trained!s:.150}"))


def policy_record(config: RunConfig, context: Context, agent: Agent, step: int) -> State:
    """What a policy file holds. Refuses a policy that has gone bad, so that it overwrites no good one."""
    state = agent.policy_state()
    for name, array in _arrays(state, ""):
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise NotFinite(f"the agent's {name} is nan")
    spaces = describe_spaces(context)
    return {**provenance(config), "step": step, "config": config.stored(), "spaces": spaces, "agent": state}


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
    def read(cls, run: RunPath, *, best: bool = False) -> "PolicyFile":
        """From a policy file, or from a run folder's last or best one."""
        folder = RunFolder(run)
        path = (folder.best if best else folder.policy) if folder.path.is_dir() else folder.path
        if not path.is_file():
            hint = "; the run has saved none yet" if folder.config.exists() else ""
            raise InputError(f"there is no policy at {path}{hint}")
        record = store.load(path, "policy")
        return cls(
            path,
            record,
            AgentSpec.from_config(with_same_plugins(record["config"]["agent"], record["plugins"])),
        )

    def env_factory(self, env: MakeEnv | None) -> EnvFactory:
        stored = self.record["config"]["env"] | ({"id": None} if env else {})
        refuse_imports_from(self.path.parent, stored)
        try:
            config = validate(EnvConfig, stored)
        except InputError as error:
            raise InputError(*error.under("env")) from None
        return EnvFactory(config, env)

    def build(self, *, num_envs: int, env: MakeEnv | None, device: str, seed: int | None) -> tuple[Agent, Context]:
        spaces, config = self.record["spaces"], self.record["config"]
        observations, actions = codecs(
            self.spec, *(space_from_description(spaces[key]) for key in ("observation", "action"))
        )
        context = Context(
            observations=observations,
            actions=actions,
            num_envs=num_envs,
            steps=config["steps"],
            seed=seeds.branch(config["seed"] if seed is None else seed, seeds.POLICY),
            masked=spaces["masked"],
            learning=False,
            device=device,
            executor=config["executor"],
            make_env=self.env_factory(env) if self.spec.acts_with_env else None,
        )
        collect_if_grown()
        with collector_paused():
            agent = self.spec.build(context)
        agent.load_state_dict(self.record["agent"])
        return agent, context


class Policy:
    """``policy(obs)`` maps one raw observation to an action that is ready for ``env.step``."""

    def __init__(self, agent: Agent, context: Context, name: str) -> None:
        self.agent, self.context, self.name = agent, context, name
        self.observation_space, self.action_space = context.observations.space, context.actions.space

    def __call__(self, obs: Any, mask: Any = None, *, explore: bool = False) -> Any:
        """``mask`` is the env's ``info["action_mask"]``; ``explore`` samples as in training."""
        context = self.context
        try:
            encoded = context.observations.encode([obs])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"the policy takes one observation of {self.observation_space!s:.150}: {error}") from error
        if not np.isfinite(encoded).all():
            raise InputError("the observation is not finite")
        if mask is not None:
            mask = np.array([mask], bool)
            if mask.shape != (1, context.actions.n) or not mask.any():
                raise InputError(f"the mask should have {context.actions.n} entries, and allow an action")
        elif context.masked and context.observations.form == "array":
            warnings.warn("this policy was trained with action masks; pass info['action_mask']", stacklevel=2)
        return context.actions.decode(self.agent.act(encoded, explore=explore, mask=mask))[0]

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
    file = PolicyFile.read(run, best=best)
    return Policy(*file.build(num_envs=1, env=env, device=device, seed=seed), file.record["config"]["agent"]["name"])
