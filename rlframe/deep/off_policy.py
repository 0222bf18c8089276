"""The skeleton of an off-policy agent: warm up, store every step, learn from replayed samples."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from rlframe.deep.agent import DeepAgent
from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.off_policy_spec import OffPolicySpec
from rlframe.interfaces.records import Array, Transition

SpecT = TypeVar("SpecT", bound=OffPolicySpec)


class OffPolicyBatch(NamedTuple):
    """A replay ``Sample`` as tensors. The target is ``reward + discount · V(next_obs)``."""

    obs: Tensor
    next_obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    weight: Tensor
    mask: Tensor | None
    next_mask: Tensor | None


class OffPolicyAgent(DeepAgent[SpecT]):
    """A subclass makes ``policy``, its critics and optimisers in ``setup``, and writes ``update``."""

    @abstractmethod
    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        """One gradient step in plain torch, on normalised observations.

        Returns scalar metrics, and under "error" the unweighted TD errors [B] that set priorities.
        """

    def flags(self) -> dict[str, Any]:
        """Keyword arguments for the next ``update``: the way to branch on ``steps`` or ``updates``."""
        return {}

    def _skeleton(self) -> None:
        self.updates = 0
        """Gradient steps so far."""
        if self.context.learning:
            self.buffer = self.spec.buffer.build(self.context)
        self._update = self.executor.compile("update", self._update_normalized)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        if explore and self.context.learning and self.steps < self.spec.warmup_steps:
            return self.context.actions.random(self.rng, len(obs), mask)
        return super().act(obs, explore=explore, mask=mask)

    def observe(self, transition: Transition) -> Metrics | None:
        spec = self.spec
        self.buffer.add(transition)
        self.normalizer.update(transition.obs)
        self.steps += len(transition)
        self.advance_schedules(self.steps)
        # Counted from the total, so the ratio of updates to steps is the same for any number of envs.
        due = (self.steps - spec.warmup_steps) // spec.train_every * spec.gradient_steps
        metrics = None
        while self.updates < due:
            metrics = self.learn()
        return metrics

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)

    def learn(self) -> Metrics:
        s = self.buffer.sample(self.spec.batch_size, self.spec.gamma)
        arrays = s.obs, s.next_obs, s.action, s.reward, s.discount, s.weight, s.mask, s.next_mask
        metrics: dict[str, Any] = self._update(*arrays, **self.flags())
        self.updates += 1
        if "error" in metrics:
            self.buffer.prioritize(s.slot, metrics.pop("error"))
        return metrics

    def _update_normalized(self, obs: Tensor, next_obs: Tensor, *rest: Tensor, **flags: Any) -> dict[str, Tensor]:
        return self.update(OffPolicyBatch(self.normalizer(obs), self.normalizer(next_obs), *rest), **flags)
