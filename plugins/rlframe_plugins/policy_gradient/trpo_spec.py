from typing import Any, ClassVar

from pydantic import field_validator

from rlframe import Agent, Context, OnPolicySpec, Schedule, option


class TRPO(OnPolicySpec):
    """Trust region policy optimisation (Schulman et al., 2015): natural gradient steps of a bounded KL divergence."""

    replayable = True

    quick: ClassVar[dict[str, Any]] = {"cg_steps": 4, "epochs": 2, "max_kl": 0.05, "rollout_steps": 32}

    max_kl: float = option(0.01, "The limit on the mean KL(new ‖ old) of one step.", gt=0)
    cg_steps: int = option(15, "The most iterations of conjugate gradient.", ge=1)
    damping: float = option(0.1, "Added to the diagonal of the KL's Hessian.", ge=0)
    backtracks: int = option(10, "The step sizes to try, before the policy is left as it was.", ge=1)
    shrink: float = option(0.8, "The ratio of each step size to the one before.", gt=0, lt=1)
    lr: Schedule = option(1e-3, "The learning rate for the critic.")
    rollout_steps = option(2048)
    epochs: int = option(10, "The critic's passes over each rollout.", ge=1)
    batch_size: int | None = option(128, "The most steps in one of the critic's steps; null takes the rollout.", ge=1)
    normalize_obs = option(True)
    normalize_reward = option(True)
    normalize_advantage: bool = option(True, "Standardise the advantages of each rollout.")

    @field_validator("shared_network")
    @classmethod
    def _keeps_the_trust_region(cls, shared: bool) -> bool:
        if shared:
            raise ValueError("fitting a critic that shares layers would move the policy out of its trust region")
        return shared

    def build(self, context: Context) -> Agent:
        from .trpo import TRPOAgent

        return TRPOAgent(self, context)
