"""Deep deterministic policy gradient (Lillicrap et al., 2016, arXiv:1509.02971).

With primes for the target networks:

    critic   minimises (Q(s,a) − r − γQ'(s',μ'(s')))²
    actor    maximises Q(s,μ(s))
"""

import torch
from torch import Tensor

from rlframe.deep import ActionNoise, DeterministicPolicy, OffPolicyAgent, OffPolicyBatch, error

from .ddpg_spec import DDPG


class DDPGAgent(OffPolicyAgent[DDPG]):
    def setup(self) -> None:
        size = self.context.actions.size
        self.policy, self.critic = DeterministicPolicy(self.network(size)), self.network(1, action_size=size)
        self.target_policy, self.target_critic = self.new_target(self.policy), self.new_target(self.critic)
        self.actor_optimizer = self.adam(self.policy, lr=self.spec.actor_lr)
        self.critic_optimizer = self.adam(self.critic)
        self.exploration = ActionNoise(self.spec, self.context)

    @torch.no_grad()
    def td_target(self, batch: OffPolicyBatch) -> Tensor:
        next_q: Tensor = self.target_critic(batch.next_obs, self.target_policy(batch.next_obs)).squeeze(1)
        return batch.reward + batch.discount * next_q

    def actor_loss(self, batch: OffPolicyBatch) -> Tensor:
        q: Tensor = self.critic(batch.obs, self.policy(batch.obs))
        return -q.mean()

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        target = self.td_target(batch)
        td_error = error(self.critic(batch.obs, batch.action).squeeze(1), target)
        critic_loss = (batch.weight * td_error.square()).mean()
        critic_norm = self.critic_optimizer.minimize(critic_loss)

        actor_loss = self.actor_loss(batch)
        return {
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "critic_grad_norm": critic_norm,
            "actor_grad_norm": self.actor_optimizer.minimize(actor_loss),
            "error": td_error,
        }
