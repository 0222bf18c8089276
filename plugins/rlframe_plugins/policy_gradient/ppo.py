"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

With w = π(a|s) / π_old(a|s), several epochs of minibatches minimise

    −min(wA, clip(w, 1−ε, 1+ε)A) + c₁(V(s) − target)² − c₂H(π(·|s))
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from rlframe import Array
from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, ratio_metrics, standardized

from .ppo_spec import PPO


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor | float) -> Tensor:
    """The objective to maximise, from ratios and advantages [B]."""
    # min(wA, clip(w)A) = min(wA, A + ε|A|), whose second term needs no gradient.
    return (ratio * advantage).clamp(max=advantage + clip * advantage.abs()).mean()


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: Tensor | None) -> Tensor:
    """The squared error, of which moving more than ``clip`` from the old value removes no more; all [B]."""
    loss = error(value, target).square()
    if clip is not None:
        loss = torch.maximum(loss, error(value.clamp(old_value - clip, old_value + clip), target).square())
    return loss.mean()


class PPOAgent(OnPolicyAgent[PPO]):
    def setup(self) -> None:
        spec = self.spec
        self.clip, self.entropy_weight = self.scheduled(spec.clip), self.scheduled(spec.entropy_weight)
        self.value_clip = None if spec.value_clip is None else self.scheduled(spec.value_clip)
        self.optimizer = self.adam(self.policy, self.critic, eps=1e-5, max_norm=spec.max_grad_norm)
        self._drift = self.compile("drift", partial(self.drift, whole=True))

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        advantage = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        distribution, value = self.distribution_and_value(batch.obs, batch.mask)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob

        policy_loss = -clipped_surrogate(log_ratio.exp(), advantage, self.clip)
        value_loss = clipped_value_loss(value, batch.value, batch.target, self.value_clip)
        entropy = distribution.entropy().mean()
        loss = policy_loss + self.spec.value_weight * value_loss - self.entropy_weight * entropy
        grad_norm = self.optimizer.minimize(loss)

        losses = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return losses | ratio_metrics(log_ratio, self.clip) | {"grad_norm": grad_norm}

    def minibatches(self, batch: OnPolicyBatch[Array]) -> Iterator[OnPolicyBatch[Array]]:
        """They stop before the first on which the policy has moved further than ``max_kl``."""
        for index, minibatch in enumerate(super().minibatches(batch)):
            if self.spec.max_kl and index and self._drift(*minibatch)["approx_kl"] > self.spec.max_kl:
                return
            yield minibatch
