"""The vanilla policy gradient with a learned baseline (Sutton et al., 2000).

    θ ← θ + α mean(∇log π(a|s) Φ),   φ ← argmin mean((V(s) − target)²)

Φ is the estimated advantage A, or the estimated Q = A + V(s). With TD advantages, Monte Carlo
targets and the critic fitted first, this is the batch actor-critic.
"""

from torch import Tensor

from rlframe import Array, Metrics, Rollout, Transition
from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, standardized

from .vpg_spec import VPG


class VPGAgent(OnPolicyAgent[VPG]):
    def setup(self) -> None:
        spec = self.spec
        self.entropy_weight = self.scheduled(spec.entropy_weight)
        self.optimizer = self.adam(self.policy, max_norm=spec.max_grad_norm)
        self.critic_optimizer = self.adam(self.critic, lr=spec.value_lr, max_norm=spec.max_grad_norm)
        self._ascend = self.compile("ascend", self.ascend)

    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        advantage, target = super().estimate(rollout)
        if self.spec.value_estimator is not None:
            _, target = self.spec.value_estimator.checked_estimate(rollout, self.spec.gamma)
        return advantage + rollout.value if self.spec.weight == "q" else advantage, target

    def improve(self, steps: Transition) -> Metrics:
        metrics = super().improve(steps)
        return {**metrics, **self._ascend(self.prepare(steps))} if self.spec.critic_first else metrics

    def learn(self, batch: OnPolicyBatch[Array]) -> Metrics:
        return {**({} if self.spec.critic_first else self._ascend(batch)), **super().learn(batch)}

    def policy_loss(self, log_prob: Tensor, weight: Tensor) -> Tensor:
        return -(log_prob * weight).mean()

    def ascend(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """The policy's one step, on the whole rollout."""
        weight = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        distribution = self.policy.distribution(batch.obs, batch.mask)
        policy_loss = self.policy_loss(distribution.log_prob(batch.action), weight)
        entropy = distribution.entropy().mean()
        grad_norm = self.optimizer.minimize(policy_loss - self.entropy_weight * entropy)
        return {"policy_loss": policy_loss, "entropy": entropy, **self.approximate_kl(batch), "grad_norm": grad_norm}

    def value_loss(self, value: Tensor, batch: OnPolicyBatch[Tensor]) -> Tensor:
        return error(value, batch.target).square().mean()

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """One of the critic's steps."""
        value_loss = self.value_loss(self.value(batch.obs), batch)
        self.critic_optimizer.minimize(value_loss)
        return {"value_loss": value_loss}
