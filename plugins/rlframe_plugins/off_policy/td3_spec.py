from rlframe import Agent, Context, DeterministicPolicySpec, option


class TD3(DeterministicPolicySpec):
    """Twin delayed DDPG (Fujimoto et al., 2018). Each of its three changes can be switched off."""

    replayable = True

    critics: int = option(2, "The target takes the least of this many critics; 1 switches that off.", ge=1, le=32)
    policy_delay: int = option(2, "Critic updates for each of the actor and the targets; 1 is no delay.", ge=1)
    smoothing: float = option(0.2, "The standard deviation of the noise on target actions; 0 is none.", ge=0)
    smoothing_clip: float = option(0.5, "The bound on that noise, in [−1,1] action units.", ge=0)

    @property
    def weight_copies(self) -> int:
        return 4 + 5 * self.critics

    def build(self, context: Context) -> Agent:
        from .td3 import TD3Agent

        return TD3Agent(self, context)
