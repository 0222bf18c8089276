from rlframe import Agent, Context, DeterministicPolicySpec


class DDPG(DeterministicPolicySpec):
    """Deep deterministic policy gradient (Lillicrap et al., 2016)."""

    replayable = True

    def build(self, context: Context) -> Agent:
        from .ddpg import DDPGAgent

        return DDPGAgent(self, context)
