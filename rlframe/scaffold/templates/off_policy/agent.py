"""Each step minimises (Q(s,a) − r − γ max_a' Q'(s',a'))², where Q' follows Q slowly."""

import torch
from torch import Tensor, nn

from rlframe.deep import OffPolicyAgent, OffPolicyBatch, best, error, masked

from .plugin import ExampleSpec


class Greedy(nn.Module):
    """A policy maps observations [N,...] to actions [N]. It is what a run saves and exports."""

    def __init__(self, q: nn.Module, epsilon: Tensor) -> None:
        super().__init__()
        self.q, self.epsilon = q, epsilon

    def forward(self, obs: Tensor, mask: Tensor | None = None, explore: bool = False) -> Tensor:
        scores = self.q(obs)
        if explore:
            scores = torch.where(torch.rand_like(scores[:, :1]) < self.epsilon, torch.rand_like(scores), scores)
        return best(scores, mask, explore)


class ExampleAgent(OffPolicyAgent[ExampleSpec]):
    """The skeleton warms up, fills and samples the buffer, moves the target, and saves everything."""

    def setup(self) -> None:
        self.q = self.network(self.context.actions.n)
        self.target_q = self.new_target(self.q)
        self.policy = Greedy(self.q, self.scheduled(self.spec.epsilon))
        self.optimizer = self.adam(self.q)

    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        with torch.no_grad():
            target = batch.reward + batch.discount * masked(self.target_q(batch.next_obs), batch.next_mask).amax(1)
        td_error = error(self.q(batch.obs).gather(1, batch.action[:, None]).squeeze(1), target)
        loss = (batch.weight * td_error.square()).mean()
        self.optimizer.minimize(loss)
        return {"loss": loss, "error": td_error.abs()}
