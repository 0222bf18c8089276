import numpy as np

from rlframe import Array, Estimator, Rollout, kernel, option


class GAE(Estimator):
    """Generalised advantage estimation (Schulman et al., 2016), whose target is the λ-return.

    A_t = δ_t + γλ A_{t+1}
    """

    equals = {"td": {"lam": 0}, "monte_carlo": {"lam": 1}}  # noqa: RUF012 - Estimator declares it.
    unbiased_for = "advantage"

    lam: float = option(0.95, "Trades bias for variance: 0 is TD, 1 is Monte Carlo.", ge=0, le=1)

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        fields = rollout.reward, rollout.value, rollout.next_value, rollout.terminated, rollout.truncated
        advantage = np.empty(rollout.reward.shape, np.result_type(*fields[:3]))
        _trace(advantage, *fields, float(gamma), gamma * self.lam)
        return advantage, advantage + rollout.value


@kernel
def _trace(
    advantage: Array,
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    decay: float,
) -> None:
    """One pass over the rollout, where whole-array operations would take seven."""
    later = np.zeros(reward.shape[1])
    for t in range(len(reward) - 1, -1, -1):
        for n in range(len(later)):
            ended, bootstrap, trace = terminated[t, n], gamma * next_value[t, n], decay * later[n]
            error = reward[t, n] + (0.0 if ended else bootstrap) - value[t, n]
            advantage[t, n] = later[n] = error + (0.0 if ended | truncated[t, n] else trace)
