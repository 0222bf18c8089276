import numpy as np

from rlframe import Array, Estimator, Rollout, option


class NStep(Estimator):
    """The n-step return: n real rewards, then the critic.

    G_t = r_t + γ r_{t+1} + … + γ^(n−1) r_{t+n−1} + γ^n V(s_{t+n}),   A_t = G_t − V(s_t)

    A window that an episode's end or the rollout's edge cuts to k steps bootstraps with γ^k.
    """

    equals = {"td": {"n": 1}, "monte_carlo": {"n": 10**6}}  # noqa: RUF012 - Estimator declares it.
    unbiased_for = "advantage"

    n: int = option(5, "The rewards before the critic takes over: 1 is TD.", ge=1)

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        continues = rollout.continues
        longest = np.diff(np.flatnonzero(~continues.T), prepend=-1).max(initial=0)
        target = rollout.reward + gamma * rollout.bootstrap
        for _ in range(min(self.n, longest) - 1):  # Each pass makes every window one step longer.
            np.copyto(target[:-1], rollout.reward[:-1] + gamma * target[1:], where=continues[:-1])
        return target - rollout.value, target
