from typing import Self

from pydantic import field_validator

from rlframe import Agent, AgentSpec, Context, InputError, ModelSpec, OffPolicySpec, option

from . import checking


class MVE(AgentSpec):
    """Model-based value expansion: an off-policy agent whose targets look some imagined steps further ahead."""

    replayable = True
    quick = checking.MVE

    base: AgentSpec = option("sac", "The off-policy agent that acts and learns.")
    model: ModelSpec = option("ensemble", "Imagines the steps. Until a learned model is ready, targets are the base's.")
    horizon: int = option(3, "Imagined steps after each real one; 0 is the base agent exactly.", ge=0, le=1000)
    td_k: bool = option(True, "Also learn the values of the imagined steps, on which the targets bootstrap.")
    gamma: float | None = option(None, "The discount; null is the base's.", ge=0, le=1)

    @property
    def actions(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.base.actions

    @property
    def needs_env(self) -> bool:  # type: ignore[override]
        return self.model.needs_env or self.base.needs_env

    @field_validator("base")
    @classmethod
    def _is_off_policy(cls, base: AgentSpec) -> AgentSpec:
        if not isinstance(base, OffPolicySpec):
            name = base.to_config()["name"]
            raise ValueError(f"should be a deep off-policy agent, such as sac, td3 or dqn, but is {name!r}")
        if base.remembers:
            raise ValueError("has a memory, but a model imagines from one observation; set agent.base.memory=null")
        if base.info_keys:
            raise ValueError(f"learns from info[{base.info_keys[0]!r}], which a model cannot imagine")
        return base

    def for_run(self, num_envs: int, steps: int) -> Self:
        return self.model_copy(update={"base": self.base.for_run(num_envs, steps)})

    def check_budget(self, num_envs: int, steps: int) -> None:
        self.base.check_budget(num_envs, steps)
        if self.horizon:
            try:
                self.model.check_budget(num_envs, steps)
            except InputError as error:
                raise InputError(*error.under("agent.model")) from None

    def build(self, context: Context) -> Agent:
        from .mve import MVEAgent

        # The base takes its seeds first, so they are the ones that it would get alone.
        base = (self.base if self.gamma is None else self.base.model_copy(update={"gamma": self.gamma})).build(context)
        return MVEAgent(self, base, context) if context.learning and self.horizon else base
