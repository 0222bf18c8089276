from rlframe import (
    Agent,
    Context,
    DistributionSpec,
    NetworkSpec,
    OffPolicySpec,
    Schedule,
    critic_network_option,
    option,
)


class SAC(OffPolicySpec):
    """Soft actor-critic, for continuous or discrete actions, with a fixed or tuned temperature."""

    replayable = True
    actions = ("bounded", "discrete")
    with_memory = OffPolicySpec.with_memory

    lr = option(1e-3)
    actor_lr: Schedule | None = option(None, "The learning rate of the actor and the temperature; null is `lr`.")
    network = option({"name": "auto", "hidden": [256, 256]})
    critic_network: NetworkSpec | None = critic_network_option()
    distribution: DistributionSpec = option("auto", "Turns the policy network's outputs into actions.")
    target_every: int | None = option(None, "Steps between moves of the targets; null is after each update.", ge=1)
    temperature: float = option(1.0, "The weight α of entropy; if it is tuned, its first value.", gt=0)
    tune_temperature: bool = option(True, "Move α so that the policy's entropy meets `target_entropy`.")
    target_entropy: float | None = option(
        None,
        "In nats and [−1,1] action units; null is −1 a coordinate, or for discrete actions half the most there can be.",
    )

    @property
    def weight_copies(self) -> int:
        return 13

    def build(self, context: Context) -> Agent:
        from .sac import SACAgent

        return SACAgent(self, context)
