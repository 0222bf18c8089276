from typing import Annotated, Literal

from pydantic import Field

from rlframe import Agent, Context, Estimator, OnPolicySpec, Schedule, option


class Reinforce(OnPolicySpec):
    """REINFORCE (Williams, 1992): the Monte Carlo policy gradient, from whole episodes and without a critic."""

    replayable = True
    lr_grows_with_batch = True
    has_critic = False
    bootstraps = False

    estimator: Estimator = option("monte_carlo", "monte_carlo is the reward-to-go, episode_return the whole return.")
    baseline: Literal["none", "mean"] = option("mean", "mean subtracts the mean return of other episodes.")
    lr = option({"start": 2e-3, "end": 0})
    rollout_steps: int = option(500, "An update waits for whole episodes with this many steps for each env.", ge=1)
    initial_odds: tuple[Annotated[float, Field(gt=0)], ...] | None = option(
        None, "How likely each discrete action is at first, such as [95,5]; null makes them about equal."
    )
    normalize_obs = option(True)
    entropy_weight: Schedule = option(0.0, "The weight of the entropy bonus.")
    max_grad_norm: float | None = option(None, "Longer gradients are scaled down to this; null is no limit.", gt=0)

    def build(self, context: Context) -> Agent:
        from .reinforce import ReinforceAgent

        return ReinforceAgent(self, context)
