"""The skeleton of an off-policy agent: warm up, store every step, learn from replayed samples."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.deep.distributions import masked
from rlframe.deep.executor.batching import on_batches
from rlframe.deep.exploration import Exploration
from rlframe.deep.greedy import GreedyPolicy
from rlframe.deep.modes import exploring
from rlframe.deep.off_policy_spec import OffPolicySpec
from rlframe.deep.replayed import Replayed, require_sequences
from rlframe.deep.targets import follow, target_of
from rlframe.errors import InputError, RunError
from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.records import Array, Choice, Transition
from rlframe.interfaces.state import State

SpecT = TypeVar("SpecT", bound=OffPolicySpec)
M = TypeVar("M", bound=nn.Module)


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
    extras: dict[str, Tensor] = {}  # noqa: RUF012 - A named tuple has no default factory.


class OffPolicyAgent(DeepAgent[SpecT]):
    """A subclass makes ``policy``, its critics and optimisers in ``setup``, and writes ``update``."""

    exploration: Exploration | None = None
    """For a policy that is not random by itself: what is done to its actions while it explores."""

    transient = (*DeepAgent.transient, "_followers", "_target_every", "_extras")

    @abstractmethod
    def update(self, batch: OffPolicyBatch) -> dict[str, Tensor]:
        """One gradient step in plain torch, on normalised observations.

        Returns scalar metrics, and under "error" the unweighted TD errors [B] that set priorities.
        """

    def flags(self) -> dict[str, Any]:
        """Keyword arguments for the next ``update``: the way to branch on ``steps`` or ``updates``."""
        return {}

    def new_target(self, network: M) -> M:
        """A copy of ``network`` that the skeleton moves after it, by ``tau``.

        It moves after each update or, where the spec has a ``target_every``, each time that many steps have passed.
        """
        self._followers.append((copy := target_of(network), network))
        return copy

    def target_action(self, obs: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """An action of the policy whose values the critic learns, and what its objective adds to the reward, [B].

        Value expansion takes its imagined steps with it.
        """
        return self.policy(obs, mask, False), obs.new_zeros(len(obs))

    def targets_due(self) -> bool:
        """Whether the targets move after the latest update, where there is no ``target_every``."""
        return True

    def begin_episodes(self, envs: Array) -> None:
        super().begin_episodes(envs)
        if self.exploration:
            self.exploration.restart(envs)

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        if explore and self.steps < self.spec.warmup_steps and self.context.learning:
            if self._recurrence:
                self._act(obs, mask, explore=False)  # The memory follows the warm-up too.
            return self.context.actions.random(self.rng, len(obs), mask)
        if not (explore and self.exploration):
            return super().act(obs, explore=explore, mask=mask)
        if type(self.policy).forward is GreedyPolicy.forward:
            return self.exploration.choose(self._action_values(obs, mask), mask, self.steps)
        return self.exploration.perturb(self._act(obs, mask, explore=True), mask, self.steps)

    def observe(self, transition: Transition) -> Metrics | None:
        spec, self._extras = self.spec, len(transition.extras)
        self.buffer.add(self._recurrence.stamped(transition, with_next=False) if self._recurrence else transition)
        self.normalizer.update(transition.obs)
        metrics: dict[str, float] = {}
        # Step by step, so that updates and target moves come in the same order for any number of envs.
        for _ in range(len(transition.reward)):
            self.steps += 1
            self.advance_schedules(self.steps)
            if self._target_every and self.steps % self._target_every == 0:
                self._move_targets()
            if self.steps > spec.warmup_steps and (self.steps - spec.warmup_steps) % spec.train_every == 0:
                for _ in range(spec.gradient_steps):
                    metrics |= self.learn()
        return metrics

    def learn(self) -> dict[str, float]:
        """One update from a fresh sample."""
        replayed = self._recurrence and Replayed.draw(self.buffer, self.spec)
        s = replayed.sample if replayed else self.buffer.sample(self.spec.batch_size, self.spec.gamma)
        if len(s.extras) < self._extras:
            raise RunError(f"this agent's steps have extras, which {type(self.buffer).__name__}.sample leaves out")
        batch = s.obs, s.next_obs, s.action, s.reward, s.discount, s.weight, s.mask, s.next_mask, s.extras
        metrics: dict[str, Any] = self._update(batch, *(replayed.history if replayed else ()), **self.flags())
        self.updates += 1
        if (error := metrics.pop("error", None)) is not None:
            self.buffer.prioritize(s.slot, replayed.errors(error) if replayed else error)
        if self._followers and not self._target_every and self.targets_due():
            self._move_targets()
        return metrics

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)

    def keep_only(self, saved: State) -> None:
        super().keep_only(saved)
        self._followers.clear()

    def _before_setup(self) -> None:
        self.updates = self._extras = 0
        """Gradient steps so far, and how many extras the latest step had."""
        self._followers: list[tuple[nn.Module, nn.Module]] = []
        self._target_every: int | None = getattr(self.spec, "target_every", None)
        if self.context.learning:
            self.buffer = self.spec.buffer.build(self.context)
        update = self._update_on_sequences if self._recurrence else self._update_normalized
        self._update = on_batches(self.executor, "update", update, OffPolicyBatch)
        self._action_values = self._compile_acting("action_values", self._explored_values)
        self._move_targets = self.executor.compile("move_targets", self._follow)

    def _after_setup(self) -> None:
        if self._recurrence and self.context.learning:
            require_sequences(self.buffer)
        needs_values = self.exploration and type(self.exploration).choose is not Exploration.choose
        if needs_values and type(self.policy).forward is not GreedyPolicy.forward:
            raise InputError(("agent.exploration", "needs action values, but this policy has a forward of its own"))

    def _explored_values(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        assert isinstance(self.policy, GreedyPolicy)
        with exploring(self.policy):
            return masked(self.policy.q(obs), mask)

    def _follow(self) -> None:
        for target, network in self._followers:
            follow(target, network, self.spec.tau)

    def _update_normalized(self, batch: OffPolicyBatch, **flags: Any) -> dict[str, Tensor]:
        obs, next_obs = self.normalizer(batch.obs), self.normalizer(batch.next_obs)
        return self.update(batch._replace(obs=obs, next_obs=next_obs), **flags)

    def _update_on_sequences(
        self, batch: OffPolicyBatch, state: Tensor, restart: Tensor, final: Tensor, outcome: Tensor, **flags: Any
    ) -> dict[str, Tensor]:
        assert self._recurrence
        rows = torch.arange(len(final), device=final.device)
        obs = self._recurrence.sequences(batch.obs, state, restart, rows, self.spec.burn_in)
        next_obs = self._recurrence.following(obs, final, batch.next_obs, outcome)
        return self.update(batch._replace(obs=obs, next_obs=next_obs), **flags)
