from typing import Literal

from rlframe import Agent, Context, Estimator, OnPolicySpec, Schedule, option


class VPG(OnPolicySpec):
    """The vanilla policy gradient with a learned baseline: one step for the policy, a regression for the critic."""

    replayable = True
    lr_grows_with_batch = True

    value_estimator: Estimator | None = option(None, "Gives the critic's targets; null leaves that to `estimator`.")
    weight: Literal["advantage", "q"] = option("advantage", "What weights a step: q adds V(s) back to the advantage.")
    critic_first: bool = option(False, "Fit the critic first, and estimate the advantages with the fitted one.")
    lr: Schedule = option({"start": 3e-3, "end": 0}, "The learning rate for the policy.")
    value_lr: Schedule = option(1e-3, "The learning rate for the critic.")
    rollout_steps = option(512)
    epochs: int = option(5, "The critic's passes over each rollout.", ge=1)
    batch_size: int | None = option(128, "The most steps in one of the critic's steps; null takes the rollout.", ge=1)
    normalize_obs = option(True)
    normalize_reward = option(True)
    normalize_advantage: bool = option(True, "Standardise the weights of each rollout.")
    entropy_weight: Schedule = option(0.0, "The weight of the entropy bonus.")
    max_grad_norm: float | None = option(None, "Longer gradients are scaled down to this; null is no limit.", gt=0)

    @property
    def whole_episodes(self) -> bool:
        return super().whole_episodes or (self.value_estimator is not None and self.value_estimator.needs_episodes)

    def build(self, context: Context) -> Agent:
        from .vpg import VPGAgent

        return VPGAgent(self, context)
