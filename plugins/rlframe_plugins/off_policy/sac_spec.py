from rlframe import Agent, Context, NetworkSpec, OffPolicySpec, Schedule, option


class SAC(OffPolicySpec):
    """Soft actor-critic with twin critics and a tuned temperature (Haarnoja et al., 2018)."""

    actions = ("bounded",)

    lr: Schedule = option(1e-3, "Adam's learning rate, for the actor, the critics and the temperature.")
    network: NetworkSpec = option(
        {"name": "mlp", "hidden": [256, 256], "activation": "relu"},
        "The architecture of the actor and the critics.",
    )
    temperature: float = option(1.0, "The weight α of entropy; if it is tuned, its first value.", gt=0)
    tune_temperature: bool = option(True, "Move α so that the policy's entropy meets `target_entropy`.")
    target_entropy: float | None = option(None, "In [−1,1] action units; null is −1 for each coordinate.")

    def build(self, context: Context) -> Agent:
        from .sac import SACAgent

        return SACAgent(self, context)
