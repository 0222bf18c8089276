import numpy as np

from rlframe import Array, Estimator, Rollout, discounted_sum


class EpisodeReturn(Estimator):
    """Weights every step by the return of its whole episode, as the first form of the policy gradient does.

    A_t = G_0 − V(s_t),   G_0 = r_0 + γ r_1 + γ² r_2 + …

    The rewards before t add variance and nothing else. The critic's target stays the reward-to-go
    G_t, since G_0 is not the value of s_t. Where a time limit ends an episode, V(s') stands in for the rest.
    """

    needs_critic = False
    needs_episodes = True
    discounts_from_start = True
    unbiased_for = "policy_gradient"

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        continues = rollout.continues
        target = discounted_sum(rollout.reward + gamma * rollout.bootstrap * ~continues, gamma * continues)
        begins = ~np.roll(continues, 1, axis=0)
        first_row = np.maximum.accumulate(begins * np.arange(len(target))[:, None])
        return np.take_along_axis(target, first_row, axis=0) - rollout.value, target
