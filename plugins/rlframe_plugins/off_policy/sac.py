"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

With the soft value V(s) = min_i Q_i(s,a) − α log π(a|s), for a fresh a ~ π(·|s):

    critics       minimise (Q_i(s,a) − r − γV'(s'))², where V' uses the target critics
    actor         maximises V(s), through the reparameterised action
    temperature   minimises −log α · (log π(a|s) + target entropy)
"""

import math

import torch
from torch import Tensor, nn

from rlframe.deep import OffPolicyAgent, OffPolicyBatch, SquashedPolicy, error, follow, target_of

from .sac_spec import SAC


def soft_value(critics: nn.ModuleList, obs: Tensor, action: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """A one-sample estimate of V(obs), [B]."""
    first, second = (critic(obs, action).squeeze(1) for critic in critics)
    return torch.minimum(first, second) - alpha * log_prob


class SACAgent(OffPolicyAgent[SAC]):
    def setup(self) -> None:
        size = self.context.actions.size
        self.policy: SquashedPolicy = SquashedPolicy(self.network(2 * size))
        self.critics = nn.ModuleList(self.network(1, action_size=size) for _ in range(2))
        self.target_critics = target_of(self.critics)
        self.log_alpha = torch.tensor(math.log(self.spec.temperature), requires_grad=self.spec.tune_temperature)
        self.critic_optimizer = self.adam(self.critics)
        # The two losses share no parameter, so one optimiser serves both.
        self.actor_optimizer = self.adam(self.policy, self.log_alpha)

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        alpha = self.log_alpha.detach().exp()

        with torch.no_grad():
            next_action, next_log_prob = self.policy.distribution(batch.next_obs).sample()
            next_value = soft_value(self.target_critics, batch.next_obs, next_action, next_log_prob, alpha)
            target = batch.reward + batch.discount * next_value
        first, second = (error(critic(batch.obs, batch.action).squeeze(1), target) for critic in self.critics)
        critic_loss = 0.5 * (batch.weight * (first.square() + second.square())).mean()
        critic_norm = self.critic_optimizer.minimize(critic_loss)

        action, log_prob = self.policy.distribution(batch.obs).sample()
        actor_loss = -soft_value(self.critics, batch.obs, action, log_prob, alpha).mean()
        entropy = -log_prob.detach().mean()
        wanted = -action.shape[1] if self.spec.target_entropy is None else self.spec.target_entropy
        actor_norm = self.actor_optimizer.minimize(actor_loss + self.log_alpha * (entropy - wanted))

        follow(self.target_critics, self.critics, self.spec.tau)
        return {
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "entropy": entropy,
            "temperature": alpha,
            "critic_grad_norm": critic_norm,
            "actor_grad_norm": actor_norm,
            "error": 0.5 * (first.abs() + second.abs()),
        }
