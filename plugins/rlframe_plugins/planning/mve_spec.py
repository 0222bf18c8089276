from typing import Self

from pydantic import field_validator

from rlframe import Agent, AgentSpec, Context, InputError, ModelSpec, OffPolicySpec, option


class MVE(AgentSpec):
    """Model-based value expansion: an off-policy agent whose targets look some imagined steps further ahead."""

    replayable = True
    quick = {  # noqa: RUF012 - AgentSpec declares it.
        "horizon": 1,
        "base": {
            "name": "sac",
            "network": {"name": "mlp", "hidden": [32]},
            "lr": {"start": 1e-2, "end": 1e-3},
            "buffer": {"name": "replay", "capacity": 20_000},
            "batch_size": 64,
            "warmup_steps": 128,
            "train_every": 16,
            "tau": 0.1,
        },
        "model": {
            "name": "ensemble",
            "members": 1,
            "network": {"hidden": [32]},
            "lr": 0.03,
            "batch_size": 32,
            "warmup_steps": 140,
            "train_every": 900,
            "gradient_steps": 80,
        },
    }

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
