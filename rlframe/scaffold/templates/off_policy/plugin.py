"""The settings. They are apart from the agent so that configs are checked without importing torch."""

from rlframe import Agent, Context, OffPolicySpec, UnitSchedule, option


class ExampleSpec(OffPolicySpec):
    """Q-learning with a network, a replay buffer and a slowly moving target."""

    replayable = True  # A promise that every update does the same torch operations. Without it they run slower.
    actions = ("discrete",)

    epsilon: UnitSchedule = option({"start": 1.0, "end": 0.05, "fraction": 0.2}, "The chance of a random action.")

    def build(self, context: Context) -> Agent:
        from .agent import ExampleAgent

        return ExampleAgent(self, context)
