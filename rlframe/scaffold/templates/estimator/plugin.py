from rlframe import Array, Estimator, Rollout, discounted_sum, option


class ExampleEstimator(Estimator):
    """A λ-weighted sum of TD errors, each clipped so that one surprise cannot swamp the rest.

    A_t = clip(δ_t) + γλ A_{t+1}
    """

    # For `rlframe check`: the estimators that it equals, and under which of its own options.
    equals = {"td": {"lam": 0, "limit": 1e9}, "monte_carlo": {"lam": 1, "limit": 1e9}}  # noqa: RUF012

    lam: float = option(0.95, "Trades bias for variance: 0 is TD, 1 is Monte Carlo.", ge=0, le=1)
    limit: float = option(10.0, "The largest size of a TD error, in units of reward.", gt=0)

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        """Every array is [T,N]. ``continues`` is false where an episode or the rollout ends."""
        error = rollout.td_error(gamma).clip(-self.limit, self.limit)
        advantage = discounted_sum(error, gamma * self.lam * rollout.continues)
        return advantage, advantage + rollout.value
