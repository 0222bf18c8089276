"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347).

With the ratio r = π(a|s) / π_old(a|s), several epochs of minibatches minimise

    −min(rA, clip(r, 1−ε, 1+ε)A) + c₁(V(s) − target)² − c₂H(π(·|s))

``OnPolicyAgent`` collects each rollout, estimates A and the target, and calls ``update`` on each minibatch.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from rlframe import Array
from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, ratio_metrics, standardized

from .ppo_spec import PPO


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """The objective to maximise, from ratios and advantages [B]."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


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
        self.optimizer = self.adam(*self.trained_networks(), eps=1e-5, max_norm=spec.max_grad_norm)
        self._approximate_kl = self.compile("approximate_kl", partial(self.approximate_kl, whole=True))

    def policy_loss(self, ratio: Tensor, advantage: Tensor) -> Tensor:
        return -clipped_surrogate(ratio, advantage, self.clip)

    def value_loss(self, value: Tensor, batch: OnPolicyBatch[Tensor]) -> Tensor:
        return clipped_value_loss(value, batch.value, batch.target, self.value_clip)

    def loss(self, batch: OnPolicyBatch[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The whole loss of a minibatch, and its metrics."""
        advantage = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        distribution, value = self.distribution_and_value(batch.obs, batch.mask)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob

        policy_loss, value_loss = self.policy_loss(log_ratio.exp(), advantage), self.value_loss(value, batch)
        entropy = distribution.entropy().mean()
        loss = policy_loss + self.spec.value_weight * value_loss - self.entropy_weight * entropy

        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, metrics | ratio_metrics(log_ratio, self.clip)

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch)
        return metrics | {"grad_norm": self.optimizer.minimize(loss)}

    def minibatches(self, batch: OnPolicyBatch[Array]) -> Iterator[OnPolicyBatch[Array]]:
        """They stop before the first on which the policy has moved further than ``max_kl``."""
        for index, minibatch in enumerate(super().minibatches(batch)):
            if self.spec.max_kl and index and self._approximate_kl(minibatch)["approx_kl"] > self.spec.max_kl:
                return
            yield minibatch
