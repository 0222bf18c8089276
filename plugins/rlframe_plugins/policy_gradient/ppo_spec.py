from rlframe import Agent, Context, OnPolicySpec, Schedule, option


class PPO(OnPolicySpec):
    """Proximal policy optimisation with the clipped objective (Schulman et al., 2017)."""

    replayable = True
    shortest_rollout = 16  # Many epochs fit the errors of shorter ones.
    with_memory = OnPolicySpec.with_memory | {"batch_size": 256, "lr": {"start": 1e-3, "end": 0}}

    rollout_steps = option(2048)
    epochs = option(10)
    batch_size = option(64)
    normalize_obs = option(True)
    normalize_reward = option(True)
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
