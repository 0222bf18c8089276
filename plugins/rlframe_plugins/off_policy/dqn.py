"""Deep Q-learning (Mnih et al., 2015, Nature 518).

Minimises the Huber loss of Q(s,a) − r − γQ'(s',a*), where Q' is the target network. The next
action a* is the best allowed one by Q', or in double Q-learning by Q.
"""

import torch
from torch import Tensor

from rlframe.deep import EpsilonGreedy, GreedyPolicy, OffPolicyAgent, OffPolicyBatch, QNetwork, error, masked, taken

from .dqn_spec import DQN


def huber(delta: Tensor) -> Tensor:
    """δ²/2 up to |δ| = 1, and linear beyond."""
    return torch.nn.functional.huber_loss(delta, torch.zeros_like(delta), reduction="none")


class DQNAgent(OffPolicyAgent[DQN]):
    def setup(self) -> None:
        self.policy: GreedyPolicy = GreedyPolicy(
            QNetwork(self.network, self.context.actions.n, dueling=self.spec.dueling)
        )
        self.target_q = self.new_target(self.policy.q)
        self.optimizer = self.adam(self.policy, max_norm=self.spec.max_grad_norm)
        self.exploration = EpsilonGreedy(self.spec.epsilon, self.context)

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        with torch.no_grad():
            next_q = self.target_q(batch.next_obs)
            scores = self.policy.q(batch.next_obs) if self.spec.double else next_q
            target = batch.reward + batch.discount * taken(next_q, masked(scores, batch.next_mask).argmax(1))
        q = taken(self.policy.q(batch.obs), batch.action)
        delta = error(q, target)
        loss = (batch.weight * (huber(delta) if self.spec.loss == "huber" else 0.5 * delta.square())).mean()
        return {"loss": loss, "q": q.mean(), "grad_norm": self.optimizer.minimize(loss), "error": delta}
