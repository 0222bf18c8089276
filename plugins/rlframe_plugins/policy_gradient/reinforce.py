"""REINFORCE (Williams, 1992).

    ∇J ≈ Σ_episodes Σ_t ∇log π(a_t|s_t) (G − b)

G is the reward-to-go or the whole return, as the estimator has it. The baseline b is the mean G
over the steps of other episodes: an episode's own would shrink the gradient by its share.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rlframe import Array, InputError, Rollout
from rlframe.deep import OnPolicyAgent, OnPolicyBatch

from .reinforce_spec import Reinforce


def mean_of_others(returns: Array, episode: Array, earlier: Array) -> Array:
    """For each step [T], the mean return outside its episode. ``earlier`` is the sum and count of further ones."""
    total = earlier[0] + returns.sum() - np.bincount(episode, returns)
    count = earlier[1] + len(returns) - np.bincount(episode)
    return np.asarray((total / np.maximum(count, 1))[episode])


class Tilted(nn.Module):
    """Multiplies the odds of the actions by constants."""

    def __init__(self, odds: tuple[float, ...]) -> None:
        super().__init__()
        self.log_odds = nn.Buffer(torch.tensor(np.log(odds), dtype=torch.float32))

    def forward(self, logits: Tensor) -> Tensor:
        return logits + self.log_odds


class ReinforceAgent(OnPolicyAgent[Reinforce]):
    def setup(self) -> None:
        if (odds := self.spec.initial_odds) is not None:
            if not 0 < len(odds) == (count := self.context.actions.n):
                raise InputError(("agent.initial_odds", f"has {len(odds)} entries for {count} discrete actions"))
            self.policy.network = nn.Sequential(self.policy.network, Tilted(odds))
        self.entropy_weight = self.scheduled(self.spec.entropy_weight)
        self.optimizer = self.adam(*self.trained_networks(), max_norm=self.spec.max_grad_norm)
        self.last_batch = np.zeros(2)
        """The sum and count of its returns, so that a batch of one episode has a baseline too."""

    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        weight, target = super().estimate(rollout)
        if self.spec.baseline == "mean":
            returns, ends = weight.ravel(), ~rollout.continues.ravel()
            weight = weight - mean_of_others(returns, np.cumsum(ends) - ends, self.last_batch)[:, None]
            self.last_batch[:] = returns.sum(), len(returns)
        # The loss is a mean over steps. Left at that, a batch would count for less when its episodes ran long.
        return weight * (len(weight) / (self.spec.rollout_steps * self.context.num_envs)), target

    def loss(self, batch: OnPolicyBatch[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The whole loss of a batch, and its metrics."""
        distribution = self.policy.distribution(batch.obs, batch.mask)
        policy_loss = -(distribution.log_prob(batch.action) * batch.advantage).mean()
        entropy = distribution.entropy().mean()
        return policy_loss - self.entropy_weight * entropy, {"policy_loss": policy_loss, "entropy": entropy}

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch)
        grad_norm = self.optimizer.minimize(loss)
        return metrics | self.approximate_kl(batch) | {"grad_norm": grad_norm}
