"""Deep Q-learning (Mnih et al., 2015, Nature 518).

Minimises the Huber loss of Q(s,a) − r − γQ'(s',a*), where Q' is the target network. The next
action a* is the best allowed one by Q', or in double Q-learning by Q.
"""

from functools import partial

import torch
from torch import Tensor

from rlframe.deep import GreedyPolicy, OffPolicyAgent, OffPolicyBatch, QNetwork, error, masked, taken

from .dqn_spec import DQN


def huber(delta: Tensor) -> Tensor:
    """δ²/2 up to |δ| = 1, and linear beyond."""
    return torch.nn.functional.huber_loss(delta, torch.zeros_like(delta), reduction="none")


class DQNAgent(OffPolicyAgent[DQN]):
    def setup(self) -> None:
        spec, critic = self.spec, partial(self.network, role="critic")
        self.policy: GreedyPolicy = GreedyPolicy(QNetwork(critic, self.context.actions.n, dueling=spec.dueling))
        self.target_q = self.new_target(self.policy.q)
        self.optimizer = self.adam(self.policy, max_norm=spec.max_grad_norm)
        self.exploration = spec.exploration.build(spec, self.context)

    @torch.no_grad()
    def td_target(self, batch: OffPolicyBatch) -> Tensor:
        next_q = self.target_q(batch.next_obs)
        scores = self.policy.q(batch.next_obs) if self.spec.double else next_q
        return batch.reward + batch.discount * taken(next_q, masked(scores, batch.next_mask).argmax(1))

    def td_loss(self, td_error: Tensor) -> Tensor:
        """Of each row, [B]."""
        return huber(td_error) if self.spec.loss == "huber" else 0.5 * td_error.square()

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        target, q = self.td_target(batch), taken(self.policy.q(batch.obs), batch.action)
        td_error = error(q, target)
        loss = (batch.weight * self.td_loss(td_error)).mean()
        return {"loss": loss, "q": q.mean(), "grad_norm": self.optimizer.minimize(loss), "error": td_error}
