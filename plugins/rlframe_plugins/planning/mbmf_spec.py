from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from pydantic import field_validator, model_validator

from rlframe import Agent, AgentSpec, Context, InputError, MemoryNeed, ModelSpec, OnPolicySpec, option

from . import checking


@contextmanager
def _in_slot(slot: str) -> Iterator[None]:
    """An agent reports its problems under ``agent``, as if it were the run's own."""
    try:
        yield
    except InputError as error:
        problems = [
            (f"agent.{slot}{path.removeprefix('agent')}" if path.partition(".")[0] == "agent" else path, problem)
            for path, problem in error.problems
        ]
        raise InputError(*problems) from None


class MBMF(AgentSpec):
    """Model-based, then model-free: a planner teaches a policy by DAgger, and an on-policy agent goes on from it."""

    replayable = True
    quick = checking.MBMF

    planner: AgentSpec = option(
        {
            "name": "mpc",
            "method": "shooting",
            "horizon": 20,
            "candidates": 1000,
            "model": {"name": "ensemble", "members": 1},
        },
        "The agent that learns a model, plans in it, and teaches the policy.",
    )
    base: AgentSpec = option("trpo", "The on-policy agent whose policy is taught, and which then takes over.")
    planning_steps: int = option(5000, "Steps in which the planner only learns its model.", ge=0)
    dagger_rounds: int = option(4, "Rounds of imitation. The planner acts in the first, the policy in the rest.", ge=1)
    round_steps: int = option(1000, "Steps in each round, all of which the planner labels with its action.", ge=1)
    gradient_steps: int = option(1000, "Gradient steps on the policy after each round, and once on the critic.", ge=1)
    batch_size: int = option(128, "Examples in one of those gradient steps.", ge=1, le=65_536)
    lr: float = option(3e-3, "Their learning rate as each fit begins; it falls to 0 in each.", gt=0)
    log_std: float = option(-1.0, "The log standard deviation of a Gaussian policy until the hand-over.", ge=-10, le=2)
    gamma: float | None = option(None, "The discount of both agents; null leaves each its own.", ge=0, le=1)

    @property
    def actions(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(kind for kind in self.planner.usable_actions if kind in self.base.usable_actions)

    @property
    def info_keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys((*self.planner.info_keys, *self.base.info_keys)))

    @property
    def needs_env(self) -> bool:  # type: ignore[override]
        return any(agent.needs_env or agent.acts_with_env for agent in (self.planner, self.base))

    @field_validator("planner")
    @classmethod
    def _has_a_model(cls, planner: AgentSpec) -> AgentSpec:
        if not isinstance(getattr(planner, "model", None), ModelSpec) or planner.observations == "index":
            name = planner.to_config()["name"]
            raise ValueError(f"should plan in a model from arrays of observations, as mpc does, but is {name!r}")
        return planner

    @field_validator("base")
    @classmethod
    def _can_take_over(cls, base: AgentSpec) -> AgentSpec:
        if not (isinstance(base, OnPolicySpec) and base.reproducible):
            name = base.to_config()["name"]
            raise ValueError(f"should be a deep on-policy agent in one process, such as trpo or ppo, but is {name!r}")
        if base.remembers:
            raise InputError(("memory", "should be null, since the policy is taught one observation at a time"))
        if base.shared_network:
            raise InputError(("shared_network", "should be false, or fitting the critic would undo what was taught"))
        if base.log_std != type(base).model_fields["log_std"].default:
            raise InputError(("log_std", "would be ignored; set agent.log_std"))
        return base

    @model_validator(mode="after")
    def _agree_on_actions(self) -> Self:
        if not self.actions:
            raise InputError(("base", f"takes none of the planner's actions: {', '.join(self.planner.usable_actions)}"))
        return self

    def for_run(self, num_envs: int, steps: int) -> Self:
        agents = {"planner": self.planner.for_run(num_envs, steps), "base": self.base.for_run(num_envs, steps)}
        return self.model_copy(update=agents)

    def check_budget(self, num_envs: int, steps: int) -> None:
        if steps < (first := self.planning_steps + self.round_steps):
            problem = f"{steps:,} would end the run before the policy is first taught, at step {first:,}"
            raise InputError(("steps", f"{problem} (agent.planning_steps + round_steps); raise steps, or lower those"))
        try:
            with _in_slot("planner"):
                self.planner.check_budget(num_envs, self.planning_steps)
        except InputError as error:
            problem = "is the planner's budget before it teaches, and too small for it"
            raise InputError(("agent.planning_steps", problem), *error.problems) from None

    def memory_needs(self, context: Context) -> Iterable[MemoryNeed]:
        labelled = self.dagger_rounds * self.round_steps * context.learning
        size = labelled * context.observations.size * context.observations.dtype.itemsize
        return [
            MemoryNeed(
                "round_steps", f"{labelled:,} labelled observations", size, min(1, context.steps / max(labelled, 1))
            )
        ]

    def build(self, context: Context) -> Agent:
        from .mbmf import MBMFAgent

        def built(slot: str) -> Agent:
            spec: AgentSpec = getattr(self, slot)
            with _in_slot(slot):
                return (spec if self.gamma is None else spec.model_copy(update={"gamma": self.gamma})).build(context)

        base = built("base")
        return MBMFAgent(self, built("planner"), base, context) if context.learning else base
