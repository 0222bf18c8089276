"""Twin delayed DDPG (Fujimoto et al., 2018, arXiv:1802.09477).

With primes for the target networks, and the smoothed action a' = clip(μ'(s') + clip(σε, −c, c), −1, 1):

    critics   minimise (Q_i(s,a) − r − γ min_j Q'_j(s',a'))²
    actor     maximises Q_1(s,μ(s)), at every d-th update; only then do the targets move
"""

from typing import Any

import torch
from torch import Tensor

from rlframe.deep import ActionNoise, Critics, DeterministicPolicy, OffPolicyAgent, OffPolicyBatch, critic_errors

from .td3_spec import TD3


def smoothed(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


class TD3Agent(OffPolicyAgent[TD3]):
    def setup(self) -> None:
        size = self.context.actions.size
        self.policy = DeterministicPolicy(self.network(size))
        self.critics = Critics(self.network(1, action_size=size) for _ in range(self.spec.critics))
        self.target_policy, self.target_critics = self.new_target(self.policy), self.new_target(self.critics)
        self.critic_optimizer = self.adam(self.critics)
        self.actor_optimizer = self.adam(self.policy, lr=self.spec.actor_lr)
        self.exploration = ActionNoise(self.spec, self.context)

    def flags(self) -> dict[str, Any]:
        return {"with_actor": (self.updates + 1) % self.spec.policy_delay == 0}

    def targets_due(self) -> bool:
        return self.updates % self.spec.policy_delay == 0

    @torch.no_grad()
    def td_target(self, batch: OffPolicyBatch) -> Tensor:
        noise = self.spec.smoothing * torch.randn_like(batch.action)
        next_action = smoothed(self.target_policy(batch.next_obs), noise, self.spec.smoothing_clip)
        return batch.reward + batch.discount * self.target_critics.least(batch.next_obs, next_action)

    def actor_loss(self, batch: OffPolicyBatch) -> Tensor:
        q: Tensor = self.critics[0](batch.obs, self.policy(batch.obs))
        return -q.mean()

    def update(self, batch: OffPolicyBatch, with_actor: bool = True) -> dict[str, Tensor]:
        target = self.td_target(batch)
        loss, td_error = critic_errors(self.critics(batch.obs, batch.action), target, batch.weight)
        metrics = {"critic_loss": loss, "critic_grad_norm": self.critic_optimizer.minimize(loss), "error": td_error}
        if with_actor:
            loss = self.actor_loss(batch)
            metrics |= {"actor_loss": loss, "actor_grad_norm": self.actor_optimizer.minimize(loss)}
        return metrics
