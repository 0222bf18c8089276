import numpy as np

from rlframe import Array, Estimator, Rollout, discounted_sum, option


class VTrace(Estimator):
    """V-trace (Espeholt et al., 2018), which corrects for steps that another policy μ took.

    With w = π(a|s) / μ(a|s), ρ = min(w, max_rho) and c = λ min(w, max_c):

    v_t − V(s_t) = ρ_t δ_t + γ c_t (v_{t+1} − V(s_{t+1})),   A_t = ρ_t (δ_t + γλ (v_{t+1} − V(s_{t+1})))

    On the policy's own steps, with limits of 1 or more, it is GAE.
    """

    equals = {"gae": {"lam": 0.95, "max_rho": 1, "max_c": 1}}  # noqa: RUF012 - Estimator declares it.

    lam: float = option(1.0, "Shortens the trace, as in GAE.", ge=0, le=1)
    max_rho: float = option(1.0, "The limit on the ratio that weights each TD error; less means more bias.", gt=0)
    max_c: float = option(1.0, "The limit on the ratio that carries the trace; more means more variance.", gt=0)

    @property
    def unbiased_for(self) -> str | None:  # type: ignore[override]
        """On the policy's own steps, where a lower limit would shrink every advantage."""
        return "advantage" if self.max_rho >= 1 else None

    def estimate(self, rollout: Rollout, gamma: float) -> tuple[Array, Array]:
        log_ratio = np.zeros_like(rollout.value) if rollout.log_ratio is None else rollout.log_ratio
        with np.errstate(over="ignore"):  # An infinite ratio is cut to its limit.
            ratio = np.exp(log_ratio)
        rho, c = np.minimum(ratio, self.max_rho), np.minimum(ratio, self.max_c)
        error, decay = rollout.td_error(gamma), gamma * self.lam * rollout.continues
        correction = discounted_sum(rho * error, c * decay)
        advantage = rho * (error + decay * np.roll(correction, -1, axis=0))
        return advantage.astype(correction.dtype), correction + rollout.value
