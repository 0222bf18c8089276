"""Trust region policy optimisation (Schulman et al., 2015, arXiv:1502.05477).

With g the gradient of the surrogate mean(A π/π_old), H the Hessian of the mean KL(π ‖ π_old), and
x ≈ H⁻¹g by conjugate gradient:

    θ ← θ + α^j √(2δ / xᵀHx) x

j is the first that improves the surrogate and keeps the KL within δ. If there is none, θ stays.
"""

import math
from functools import partial

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from rlframe import Array, InputError, Metrics
from rlframe.deep import (
    Distribution,
    OnPolicyAgent,
    OnPolicyBatch,
    error,
    flat_gradient,
    ratio_metrics,
    standardized,
)

from .trpo_spec import TRPO


class TRPOAgent(OnPolicyAgent[TRPO]):
    def setup(self) -> None:
        distribution = self.policy.head(torch.zeros(1, self.policy.head.inputs))
        if not (hasattr(distribution, "kl") and hasattr(distribution, "frozen")):
            raise InputError(("agent.distribution", "has no kl and frozen, which a trust region needs"))
        self.optimizer = self.adam(self.critic, eps=1e-5)
        self._gradient = self.compile("gradient", self.gradient)
        self._hessian_times = self.compile("hessian_times", self.hessian_times)
        self._trial = self.compile("trial", self.trial)

    @property
    def parameters(self) -> list[Tensor]:
        """θ."""
        return [parameter for parameter in self.policy.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def move(self, step: Tensor) -> None:
        """θ ← θ + step."""
        for parameter, part in zip(self.parameters, step.split([p.numel() for p in self.parameters]), strict=True):
            parameter.add_(part.view_as(parameter))

    def learn(self, batch: OnPolicyBatch[Array]) -> Metrics:
        return {**self.step_policy(batch), **super().learn(batch)}

    def step_policy(self, batch: OnPolicyBatch[Array]) -> Metrics:
        spec, gradient = self.spec, self._gradient(batch)
        hessian = LinearOperator((len(gradient),) * 2, partial(self._hessian_times, batch), dtype=np.float32)
        with np.errstate(all="ignore"):  # A Hessian without curvature gives no direction, and so no step.
            direction, _ = cg(hessian, gradient, rtol=1e-5, maxiter=spec.cg_steps)
            curvature = float(direction @ (hessian @ direction))
        norm = {"grad_norm": float(np.linalg.norm(gradient))}
        for fraction in (spec.shrink**j for j in range(spec.backtracks if curvature > 0 else 0)):
            step = fraction * math.sqrt(2 * spec.max_kl / curvature) * direction
            outcome = self._trial(batch, step)
            if outcome["kl"] <= spec.max_kl and outcome["improvement"] > 0:
                self.move(torch.tensor(step, device=self.device))
                return {**outcome, **norm, "step_fraction": fraction}
        return {**self._trial(batch, np.zeros_like(gradient)), **norm, "step_fraction": 0.0}

    def surrogate(self, distribution: Distribution, batch: OnPolicyBatch[Tensor]) -> Tensor:
        advantage = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        return ((distribution.log_prob(batch.action) - batch.log_prob).exp() * advantage).mean()

    def gradient(self, batch: OnPolicyBatch[Tensor]) -> Tensor:
        surrogate = self.surrogate(self.policy.distribution(batch.obs, batch.mask), batch)
        return flat_gradient(surrogate, self.parameters)

    def hessian_times(self, batch: OnPolicyBatch[Tensor], vector: Tensor) -> Tensor:
        """(H + damping·I) v, as the gradient of ∇KL · v."""
        distribution = self.policy.distribution(batch.obs, batch.mask)
        slope = flat_gradient(distribution.kl(distribution.frozen()).mean(), self.parameters, create_graph=True)
        return flat_gradient(slope.dot(vector), self.parameters) + self.spec.damping * vector

    def trial(self, batch: OnPolicyBatch[Tensor], step: Tensor) -> dict[str, Tensor]:
        """What θ + step would achieve. θ itself is put back."""
        with torch.no_grad():
            theta = [parameter.clone() for parameter in self.parameters]
            old = self.policy.distribution(batch.obs, batch.mask).frozen()
            self.move(step)
            new = self.policy.distribution(batch.obs, batch.mask).frozen()
            for parameter, before in zip(self.parameters, theta, strict=True):
                parameter.copy_(before)
            return {
                "improvement": self.surrogate(new, batch) - self.surrogate(old, batch),
                "kl": new.kl(old).mean(),
                "entropy": new.entropy().mean(),
                **ratio_metrics(new.log_prob(batch.action) - batch.log_prob),
            }

    def value_loss(self, value: Tensor, batch: OnPolicyBatch[Tensor]) -> Tensor:
        return error(value, batch.target).square().mean()

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """One of the critic's steps."""
        value_loss = self.value_loss(self.value(batch.obs), batch)
        self.optimizer.minimize(value_loss)
        return {"value_loss": value_loss}
