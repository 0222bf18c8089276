"""The settings. They are apart from the agent so that configs are checked without importing torch."""

from rlframe import Agent, Context, OnPolicySpec, option


class ExampleSpec(OnPolicySpec):
    """A policy gradient whose steps are held back by a penalty on the KL divergence."""

    replayable = True  # A promise that every update does the same torch operations. Without it they run slower.

    lr = option(1e-3)
    epochs = option(4)
    normalize_reward = option(True)
    penalty: float = option(1.0, "The weight β of the KL divergence from the policy that acted.", ge=0)

    def build(self, context: Context) -> Agent:
        from .agent import ExampleAgent

        return ExampleAgent(self, context)
