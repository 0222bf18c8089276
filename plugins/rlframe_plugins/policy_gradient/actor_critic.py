"""Advantage actor-critic (Mnih et al., 2016, arXiv:1602.01783).

One gradient step on each rollout, with A and the target held constant, minimises

    −log π(a|s) A + c₁(V(s) − target)² − c₂H(π(·|s))

In the asynchronous form each process takes that step from its last copy of the shared parameters,
and adds the change to them whenever it is ready.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from torch import Tensor

from rlframe import Context, InputError, Metrics, Transition
from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, standardized

from .actor_critic_spec import A2C, A3C
from .asynchronous import asynchronous_copies


class ActorCriticAgent(OnPolicyAgent[A2C]):
    def setup(self) -> None:
        self.entropy_weight = self.scheduled(self.spec.entropy_weight)
        self.optimizer = self.adam(*self.trained_networks(), eps=1e-5, max_norm=self.spec.max_grad_norm)

    def loss(self, batch: OnPolicyBatch[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The whole loss of a batch, and its metrics."""
        advantage = standardized(batch.advantage) if self.spec.normalize_advantage else batch.advantage
        distribution, value = self.distribution_and_value(batch.obs, batch.mask)
        policy_loss = -(distribution.log_prob(batch.action) * advantage).mean()
        value_loss = error(value, batch.target).square().mean()
        entropy = distribution.entropy().mean()
        loss = policy_loss + self.spec.value_weight * value_loss - self.entropy_weight * entropy
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch)
        grad_norm = self.optimizer.minimize(loss)
        return metrics | self.approximate_kl(batch) | {"grad_norm": grad_norm}


class AsynchronousAgent(ActorCriticAgent):
    """The worker in the run's own process. It starts the others, and its parameters are the ones saved."""

    spec: A3C
    trains = False
    """False while it is being built, and for a saved policy: neither needs workers."""
    exchange: Callable[[], int] | None = None
    transient = (*ActorCriticAgent.transient, "trains", "exchange")

    def __init__(self, spec: A3C, context: Context) -> None:
        if context.learning and context.device not in ("auto", "cpu"):
            raise InputError(("device", "a3c shares its parameters in the CPU's memory; use cpu, or a2c on a GPU"))
        super().__init__(spec, replace(context, device="cpu", threads=1) if context.learning else context)
        self.trains, self.worker_steps = context.learning, 0

    @contextmanager
    def running(self) -> Iterator[None]:
        with super().running():
            if not self.trains:
                yield
                return
            before = self.worker_steps
            with asynchronous_copies(self, partial(ActorCriticAgent, self.spec), self.spec.workers - 1) as exchange:
                self.exchange = lambda: before + exchange()
                yield

    def improve(self, steps: Transition) -> Metrics:
        metrics = super().improve(steps)
        if self.exchange:
            self.worker_steps = self.exchange()
        return {**metrics, "total_steps": self.steps + self.worker_steps}
