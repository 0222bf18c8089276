from rlframe import Array, Estimator, Rollout


class TD(Estimator):
    """One-step temporal difference (Sutton, 1988): the least variance, and all of the critic's bias.

    A_t = δ_t = r_t + γV(s_{t+1}) − V(s_t)
    """

    unbiased_for = "advantage"

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        target = rollout.reward + gamma * rollout.bootstrap
        return target - rollout.value, target
