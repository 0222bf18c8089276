from rlframe import Array, Estimator, Rollout, discounted_sum


class MonteCarlo(Estimator):
    """The discounted rewards to the end of the episode: no bias, and the most variance.

    G_t = r_t + γ G_{t+1},   A_t = G_t − V(s_t)

    Where a time limit or the rollout's edge hides the rest of an episode, V(s') stands in for it.
    """

    needs_critic = False
    unbiased_for = "advantage"

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        continues = rollout.continues
        target = discounted_sum(rollout.reward + gamma * rollout.bootstrap * ~continues, gamma * continues)
        return target - rollout.value, target
