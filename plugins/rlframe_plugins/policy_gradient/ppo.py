"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

With w = π(a|s) / π_old(a|s), several epochs of minibatches minimise

    −min(wA, clip(w, 1−ε, 1+ε)A) + c₁(V(s) − target)² − c₂H(π(·|s))
"""

import torch
from torch import Tensor

from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, standardized

from .ppo_spec import PPO


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor | float) -> Tensor:
    """The objective to maximise, from ratios and advantages [B]."""
    # min(wA, clip(w)A) = min(wA, A + ε|A|), whose second term needs no gradient.
    return (ratio * advantage).clamp(max=advantage + clip * advantage.abs()).mean()


class PPOAgent(OnPolicyAgent[PPO]):
    def setup(self) -> None:
        self.clip = self.scheduled(self.spec.clip)
        self.entropy_weight = self.scheduled(self.spec.entropy_weight)
        self.optimizer = self.adam(self.policy, self.critic, eps=1e-5, max_norm=self.spec.max_grad_norm)

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        advantage = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        distribution = self.policy.distribution(batch.obs, batch.mask)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()

        policy_loss = -clipped_surrogate(ratio, advantage, self.clip)
        value_loss = error(self.value(batch.obs), batch.target).square().mean()
        entropy = distribution.entropy().mean()
        loss = policy_loss + self.spec.value_weight * value_loss - self.entropy_weight * entropy
        grad_norm = self.optimizer.minimize(loss)

        with torch.no_grad():
            return {
                "policy_loss": policy_loss,
                "value_loss": value_loss,
                "entropy": entropy,
                "approx_kl": (ratio - 1 - log_ratio).mean(),
                "clip_fraction": ((ratio - 1).abs() > self.clip).float().mean(),
                "grad_norm": grad_norm,
            }
