from rlframe import Agent, Context, OnPolicySpec, Schedule, option


class PPO(OnPolicySpec):
    """Proximal policy optimisation with the clipped objective (Schulman et al., 2017)."""

    replayable = True
    shortest_rollout = 16  # Many epochs fit the errors of shorter ones.

    rollout_steps: int = option(2048, "Steps of each env between two updates.", ge=1)
    epochs: int = option(10, "Passes over each rollout.", ge=1)
    batch_size: int | None = option(64, "The most steps in one gradient step; null takes the rollout.", ge=1)
    normalize_obs: bool = option(True, "Standardise observations by their running mean and variance.")
    normalize_reward: bool = option(True, "Let the critic learn returns in units of their running size.")
    normalize_advantage: bool = option(True, "Standardise the advantages of each minibatch.")
    clip: Schedule = option(0.2, "How far the probability ratio may leave 1 before it stops paying.")
    value_clip: Schedule | None = option(None, "The same for a value, in the critic's units; null is no limit.")
    max_kl: float | None = option(None, "Ends a rollout's epochs once `approx_kl` exceeds it; null never.", gt=0)
    entropy_weight: Schedule = option(0.0, "The weight of the entropy bonus.")
    value_weight: float = option(0.5, "The weight of the critic's loss.", ge=0)
    max_grad_norm: float | None = option(0.5, "Longer gradients are scaled down to this; null is no limit.", gt=0)

    def build(self, context: Context) -> Agent:
        from .ppo import PPOAgent

        return PPOAgent(self, context)
