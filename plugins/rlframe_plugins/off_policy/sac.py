"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905; discrete: Christodoulou, 2019, arXiv:1910.07207).

With the soft value V(s) = E[min_i Q_i(s,a)] + αH(π(·|s)), for a ~ π(·|s):

    critics       minimise (Q_i(s,a) − r − γV'(s'))², where V' uses the target critics
    actor         maximises V(s)
    temperature   minimises log α · (H − target entropy)

For continuous actions one reparameterised sample stands for each expectation; for discrete ones it is a sum.
"""

import math
from typing import Any

import torch
from torch import Tensor

from rlframe import InputError
from rlframe.deep import (
    Critics,
    OffPolicyAgent,
    OffPolicyBatch,
    SquashedPolicy,
    StochasticPolicy,
    critic_errors,
    taken,
)

from .sac_spec import SAC

REACHABLE = 0.98
"""The share of the greatest entropy that a target may ask for. All of it would take an infinite temperature."""


class SACAgent(OffPolicyAgent[SAC]):
    policy: SquashedPolicy | StochasticPolicy

    def setup(self) -> None:
        actions, wanted = self.context.actions, self.spec.target_entropy
        if actions.continuous:
            least, most = -math.inf, actions.size * math.log(2)
            head = self.spec.distribution.build_reparameterized(actions)
            self.policy = SquashedPolicy(self.network(head.inputs), head)
            self.critics = Critics(self.network(1, action_size=actions.size) for _ in range(2))
        else:
            least, most = 0, math.log(actions.n)
            head = self.spec.distribution.build(actions, 0.0)
            self.policy = StochasticPolicy(self.network(head.inputs), head)
            self.critics = Critics(self.network(actions.n, role="critic") for _ in range(2))
        if wanted is not None and not least <= wanted <= most:
            raise InputError(("agent.target_entropy", f"no policy here has {wanted:g}: only {least} to {most:.3f}"))
        self.target_critics = self.new_target(self.critics)
        self.log_alpha = torch.tensor(math.log(self.spec.temperature), requires_grad=self.spec.tune_temperature)
        self.critic_optimizer = self.adam(self.critics)
        # The two losses share no parameter, so one optimiser serves both.
        self.actor_optimizer = self.adam(self.policy, self.log_alpha, lr=self.spec.actor_lr)

    def value_and_entropy(self, critics: Critics, obs: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """E[min_i Q_i(obs,a)] and H(π(·|obs)), both [B]."""
        if isinstance(self.policy, SquashedPolicy):
            action, log_prob = self.policy.distribution(obs).sample()
            return critics.least(obs, action), -log_prob
        choice: Any = self.policy.distribution(obs, mask)  # It has log_probs [B,A], as a Categorical does.
        return (choice.log_probs.exp() * critics.least(obs)).sum(1), choice.entropy()

    def target_action(self, obs: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        if isinstance(self.policy, SquashedPolicy):
            action, log_prob = self.policy.distribution(obs).sample()
            return action, -self.log_alpha.exp() * log_prob
        choice = self.policy.distribution(obs, mask)
        return choice.sample(), self.log_alpha.exp() * choice.entropy()

    def target_entropy(self, mask: Tensor | None) -> Tensor | float:
        """With masks, the mean over the batch of a target for each state that its allowed actions can meet."""
        actions, wanted = self.context.actions, self.spec.target_entropy
        if actions.continuous:
            return -actions.size if wanted is None else wanted
        if mask is None:
            return 0.5 * math.log(actions.n) if wanted is None else min(wanted, REACHABLE * math.log(actions.n))
        most = mask.float().sum(1).log()
        return (0.5 * most if wanted is None else (REACHABLE * most).clamp(max=wanted)).mean()

    @torch.no_grad()
    def td_target(self, batch: OffPolicyBatch, alpha: Tensor) -> Tensor:
        next_q, next_entropy = self.value_and_entropy(self.target_critics, batch.next_obs, batch.next_mask)
        return batch.reward + batch.discount * (next_q + alpha * next_entropy)

    def actor_loss(self, batch: OffPolicyBatch, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """And the policy's mean entropy."""
        q, entropy = (each.mean() for each in self.value_and_entropy(self.critics, batch.obs, batch.mask))
        return -(q + alpha * entropy), entropy

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        alpha = self.log_alpha.detach().exp()

        target = self.td_target(batch, alpha)
        if self.context.actions.continuous:
            values = self.critics(batch.obs, batch.action)
        else:
            values = [taken(q, batch.action) for q in self.critics(batch.obs)]
        squares, td_error = critic_errors(values, target, batch.weight)
        critic_norm = self.critic_optimizer.minimize(critic_loss := 0.5 * squares)

        actor_loss, entropy = self.actor_loss(batch, alpha)
        temperature_loss = self.log_alpha * (entropy.detach() - self.target_entropy(batch.mask))
        return {
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "entropy": entropy,
            "temperature": alpha,
            "critic_grad_norm": critic_norm,
            "actor_grad_norm": self.actor_optimizer.minimize(actor_loss + temperature_loss),
            "error": td_error,
        }
