"""Categorical DQN (Bellemare et al., 2017, arXiv:1707.06887).

The return Z(s,a) is a distribution over fixed atoms z. The loss is its cross-entropy from
r + γZ'(s',a*), projected back onto the atoms, where a* has the best mean.
"""

from functools import partial

import torch
from torch import Tensor, nn

from rlframe.deep import GreedyPolicy, OffPolicyAgent, OffPolicyBatch, QNetwork, masked, taken

from .c51_spec import C51


def project(probs: Tensor, points: Tensor, atoms: Tensor) -> Tensor:
    """Share the mass ``probs`` [B,N] at each of ``points`` [B,N] between its two nearest ``atoms`` [N]."""
    last = len(atoms) - 1
    place = (last * (points - atoms[0]) / (atoms[-1] - atoms[0])).clamp(0, last)
    below = place.floor().clamp(max=last - 1)  # The ceiling of a whole number would be the same atom again.
    upward = probs * (place - below)
    index, mass = torch.cat([below, below + 1], dim=1).long(), torch.cat([probs - upward, upward], dim=1)
    # A GPU adds in no fixed order. In double precision the order does not show in the float32 result.
    return torch.zeros_like(probs, dtype=torch.float64).scatter_add(1, index, mass.double()).to(probs.dtype)


class Returns(nn.Module):
    """``logits(obs)`` is [B,A,N]; calling it gives the means, [B,A]."""

    atoms: Tensor

    def __init__(self, logits: QNetwork, atoms: Tensor) -> None:
        super().__init__()
        self.logits = logits
        self.register_buffer("atoms", atoms)

    def forward(self, obs: Tensor) -> Tensor:
        means: Tensor = self.logits(obs).softmax(2) @ self.atoms
        return means


class C51Agent(OffPolicyAgent[C51]):
    def setup(self) -> None:
        spec, critic = self.spec, partial(self.network, role="critic")
        logits = QNetwork(critic, self.context.actions.n, dueling=spec.dueling, atoms=spec.atoms)
        self.returns = Returns(logits, torch.linspace(spec.v_min, spec.v_max, spec.atoms))
        self.policy = GreedyPolicy(self.returns)
        self.target_logits = self.new_target(logits)
        self.optimizer = self.adam(self.policy, eps=0.01 / spec.batch_size, max_norm=spec.max_grad_norm)
        self.exploration = spec.exploration.build(spec, self.context)

    @torch.no_grad()
    def td_target(self, batch: OffPolicyBatch) -> Tensor:
        """The probabilities [B,N] of r + γZ'(s',a*)."""
        atoms, next_probs = self.returns.atoms, self.target_logits(batch.next_obs).softmax(2)
        scores = self.returns(batch.next_obs) if self.spec.double else next_probs @ atoms
        best = masked(scores, batch.next_mask).argmax(1)
        return project(taken(next_probs, best), batch.reward[:, None] + batch.discount[:, None] * atoms, atoms)

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        atoms, target = self.returns.atoms, self.td_target(batch)
        log_probs = taken(self.returns.logits(batch.obs), batch.action).log_softmax(1)
        cross_entropy = -(target * log_probs).sum(1)
        loss = (batch.weight * cross_entropy).mean()
        return {
            "loss": loss,
            "q": (log_probs.exp() @ atoms).mean(),
            "grad_norm": self.optimizer.minimize(loss),
            "error": cross_entropy,
        }
