from rlframe import Array, Estimator, Rollout, discounted_sum, option


class GAE(Estimator):
    """Generalised advantage estimation (Schulman et al., 2016), whose target is the λ-return.

    A_t = δ_t + γλ A_{t+1}
    """

    equals = {"td": {"lam": 0}, "monte_carlo": {"lam": 1}}  # noqa: RUF012 - Estimator declares it.
    unbiased_for = "advantage"

    lam: float = option(0.95, "Trades bias for variance: 0 is TD, 1 is Monte Carlo.", ge=0, le=1)

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        advantage = discounted_sum(rollout.td_error(gamma), gamma * self.lam, rollout.continues)
        return advantage, advantage + rollout.value
