"""The skeleton of an on-policy agent: collect a rollout, estimate advantages, take gradient steps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.deep.chunks import Chunks, in_chunks, split_chunks
from rlframe.deep.distributions import Distribution
from rlframe.deep.episodes import EpisodeClock, WholeEpisodes
from rlframe.deep.executor.batching import MAX_CHUNK, on_batches
from rlframe.deep.losses import explained_variance, ratio_metrics
from rlframe.deep.modes import inference
from rlframe.deep.moving_statistics import ASSESSED, MovingStatistics
from rlframe.deep.normalization import ReturnScale
from rlframe.deep.on_policy_spec import OnPolicySpec
from rlframe.deep.policies import Outputs, StochasticPolicy
from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.buffer import RolloutBuffer
from rlframe.interfaces.records import Array, Choice, Rollout, Transition

SpecT = TypeVar("SpecT", bound=OnPolicySpec)
T = TypeVar("T")

MAX_DIAGNOSED = 2**17
"""The most numbers of observations that are passed through the policy for a diagnostic alone."""
LARGE_OBSERVATION = 2**12
"""From this size on, a shared network's values are kept from acting, since a second pass would take long."""
MANY_STEPS = 128
"""From here on, batches of whole episodes seldom repeat a size, so the executor need not record them."""


class OnPolicyBatch(NamedTuple, Generic[T]):
    """B steps. ``log_prob`` and ``value`` are those of the networks before the update."""

    obs: T
    action: T
    log_prob: T
    value: T
    advantage: T
    target: T
    mask: T | None
    extras: dict[str, T]
    """Those of the transitions, and any that ``prepare`` adds."""

    def map(self, function: Callable[[T], Any]) -> "OnPolicyBatch[Any]":
        fields: list[Any] = [None if field is None else function(field) for field in self[:-1]]
        fields.append({name: function(extra) for name, extra in self.extras.items()})
        return OnPolicyBatch(*fields)


class OnPolicyAgent(DeepAgent[SpecT]):
    """Provides ``policy`` and ``critic``. A subclass makes an optimiser in ``setup`` and writes ``update``.

    ``observe`` stores steps until a rollout is full, and then calls ``improve``. There ``prepare`` makes the rollout
    a batch with advantages, and ``learn`` runs ``update`` on each of its ``minibatches``. Each can be overridden.

    ``_update``, ``_value`` and ``_assess`` are ``update``, ``value`` and ``_log_prob_and_value`` as the executor runs
    them: on arrays, and with the observations normalised first.
    """

    policy: StochasticPolicy
    transient = (*DeepAgent.transient, "moving_statistics", "_batches_vary", "_assesses_while_acting")

    def observe(self, transition: Transition) -> Metrics | None:
        spec = self.spec
        self.buffer.add(self._recurrence.stamped(transition, with_next=True) if self._recurrence else transition)
        self.steps += len(transition.reward)
        if spec.discount_gradient and not spec.whole_episodes:  # Whole episodes all start at 0.
            self.clock.tick(transition)
        if len(self.buffer) < spec.rollout_steps * self.context.num_envs:
            return None

        steps = self.buffer.drain(spec.rollout_steps)
        if self._recurrence:
            steps = in_chunks(steps, min(spec.sequence_length, spec.batch_size or spec.sequence_length))
        if spec.normalize_reward:
            self.return_scale.update(steps, spec.gamma)
        # Observation statistics and schedules move after the update, so that it starts from the policy that acted.
        with self.moving_statistics.around_update(steps, spec.epochs, first=self.scheduled_at == 0):
            metrics = self.improve(steps)
        self.advance_schedules(self.steps)
        self.clock.begin_rollout()
        return metrics

    def improve(self, steps: Transition) -> Metrics:
        """Learn from a rollout [T,N]."""
        batch = self.prepare(steps)
        return {**self.learn(batch), "explained_variance": explained_variance(batch.value, batch.target)}

    def prepare(self, steps: Transition) -> OnPolicyBatch[Array]:
        """From a rollout [T,N] to a flat batch [T·N] with its advantages and targets."""
        spec, scale, flat = self.spec, self.return_scale.value, steps.flat()
        extras = {name: extra for name, extra in flat.extras.items() if name not in ASSESSED}
        old = flat.extras if ASSESSED[0] in flat.extras else self._assess(flat.obs, flat.action, flat.mask)
        log_prob, value = (old[name] for name in ASSESSED)

        # The estimator sees raw rewards. The critic learns returns divided by their scale.
        rollout = self.make_rollout(steps, steps.reward, lambda obs: scale * self._value(obs), scale * value)
        advantage, target = self.estimate(rollout)
        if spec.discount_gradient and not spec.estimator.discounts_from_start:
            advantage = advantage * spec.gamma ** self.clock.times(steps)
        advantage, target = ((estimate / scale).astype(np.float32).ravel() for estimate in (advantage, target))
        return OnPolicyBatch(flat.obs, flat.action, log_prob, value, advantage, target, flat.mask, extras)

    def make_rollout(
        self, steps: Transition, reward: Array, value_of: Callable[[Array], Array], value: Array | None = None
    ) -> Rollout:
        """What an estimator needs for any reward, such as a bonus or a cost, and its critic from ``compile_rows``."""
        shape = steps.reward.shape
        value = (value_of(steps.flat().obs) if value is None else value).reshape(shape)
        # Within an episode, V(s') is the value of the next step.
        last, next_value = steps.terminated | steps.truncated, np.empty_like(value)
        last[-1], next_value[:-1] = True, value[1:]
        next_value[last] = value_of(steps.next_obs[last])
        reward, terminated, truncated = reward.reshape(shape), steps.terminated, steps.truncated
        return Rollout(reward=reward, value=value, next_value=next_value, terminated=terminated, truncated=truncated)

    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        """The weight of each step in the policy gradient, and the critic's target; both [T,N]."""
        return self.spec.estimator.checked_estimate(rollout, self.spec.gamma)

    def learn(self, batch: OnPolicyBatch[Array]) -> Metrics:
        """Run ``update`` on each minibatch, and return the mean metrics."""
        reports: list[Metrics] = [self._update(minibatch) for minibatch in self.minibatches(batch)]
        if len(reports) == 1:
            return reports[0]
        return {name: sum(report[name] for report in reports) / len(reports) for name in reports[0]}

    def minibatches(self, batch: OnPolicyBatch[Array]) -> Iterator[OnPolicyBatch[Array]]:
        """Epochs of shuffled minibatches, equal in size to within one row or, with a memory, one chunk."""
        size = len(batch.obs)
        count = math.ceil(size / (self.spec.batch_size or size))
        for _ in range(self.spec.epochs):
            if count == 1:
                yield batch
                continue
            if self._recurrence:
                parts = split_chunks(batch.obs, count, self.rng)
            else:
                parts = np.array_split(self.rng.permutation(size), count)
            for rows in parts:
                yield batch.map(lambda array: array.take(rows, 0))  # noqa: B023 - It is called at once.

    @abstractmethod
    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """One gradient step in plain torch, on normalised observations. Returns scalar metrics."""

    # For use in ``setup`` and ``update``.

    def trained_networks(self) -> list[nn.Module]:
        """The policy and, if the agent has one, the critic. A subclass adds what the same loss trains."""
        return [self.policy, self.critic] if self.spec.has_critic else [self.policy]

    def value(self, obs: Tensor) -> Tensor:
        """The critic's V(obs), [B]; 0 for an agent without one."""
        return self.critic(obs).squeeze(-1) if self.spec.has_critic else obs.new_zeros(len(obs))

    def distribution_and_value(self, obs: Tensor, mask: Tensor | None) -> tuple[Distribution, Tensor]:
        """``policy.distribution`` and ``value``, with one pass through a shared network."""
        if not isinstance(self.policy.network, Outputs):
            return self.policy.distribution(obs, mask), self.value(obs)
        output = self.policy.network.network(obs)
        return self.policy.head(output[..., :-1], mask), output[..., -1:].squeeze(-1)

    def approximate_kl(self, batch: OnPolicyBatch[Tensor], *, whole: bool = False) -> dict[str, Tensor]:
        """``approx_kl`` and ``clip_fraction`` of the policy as it is now, against the one that took the batch.

        Of a large batch it takes evenly spaced steps, unless a decision needs the ``whole``.
        """
        if not (whole or self._recurrence) and (stride := math.ceil(batch.obs.numel() / MAX_DIAGNOSED)) > 1:
            batch = batch.map(lambda field: field[::stride])
        with inference(self.policy):
            log_prob = self.policy.distribution(batch.obs, batch.mask).log_prob(batch.action)
        return ratio_metrics(log_prob - batch.log_prob)

    def compile(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Have the executor run ``function(batch, *tensors)`` as it runs ``update``. Call the result on arrays."""

        recurrence = self._recurrence

        def normalized(batch: OnPolicyBatch[Tensor], *rest: Tensor) -> Any:
            if recurrence:
                return function(
                    batch._replace(obs=recurrence.sequences(batch.obs, rest[0], rest[1], rest[2])), *rest[3:]
                )
            return function(batch._replace(obs=self.normalizer(batch.obs)), *rest)

        def on_chunks(batch: OnPolicyBatch[Array], *rest: Array) -> Any:
            obs, *history = Chunks.of(batch.obs)
            return compiled(batch._replace(obs=obs), *history, *rest)

        compiled = on_batches(self.executor, name, normalized, OnPolicyBatch, eager=self._batches_vary)
        return on_chunks if recurrence else compiled

    # The rest of the agent's interface, and how it is put together.

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array | Choice:
        if explore and self._assesses_while_acting:
            extras = self._sample_and_assess(obs, mask)
            return Choice(extras.pop("action"), extras)
        action: Array = self._act(obs, mask, explore=explore)
        return action

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)
        self.clock.restart(envs)
        self.return_scale.running[envs] = 0

    def why_untrained(self) -> str | None:
        if self.scheduled_at or not self.spec.whole_episodes:
            return None
        wanted = self.spec.rollout_steps * self.context.num_envs
        return (
            f"an update needs {wanted:,} steps of episodes that have ended (agent.rollout_steps × env.num_envs), "
            f"and there were {len(self.buffer):,}; set env.max_episode_steps, raise steps, or lower agent.rollout_steps"
        )

    def _before_setup(self) -> None:
        spec, envs = self.spec, self.context.num_envs
        head = spec.distribution.build(self.context.actions, spec.log_std)
        if spec.shared_network:
            both = self.network(head.inputs + 1, role="shared", output_gain=0.01)
            actor: nn.Module = Outputs(both, 0, head.inputs)
            self.critic: nn.Module = Outputs(both, head.inputs, head.inputs + 1)
        else:
            actor = self.network(head.inputs, role="actor", output_gain=0.01)
            if spec.has_critic:
                self.critic = self.network(1, role="critic", output_gain=1)
        self.policy = StochasticPolicy(actor, head)
        self.return_scale, self.clock = ReturnScale(envs), EpisodeClock(envs)

        rows = max(spec.rollout_steps * envs, MANY_STEPS if spec.whole_episodes else 1)
        self._batches_vary = spec.whole_episodes and spec.rollout_steps * envs >= MANY_STEPS and not spec.batch_size
        self._assess = self.compile_rows("assess", self._log_prob_and_value, [rows])
        if self._recurrence:
            self._assess = self._in_chunks(self._log_prob_and_value)
        self._value = self.compile_rows("value", self.value, [min(rows, max(envs, rows // 16))])
        self._sample_and_assess = self.compile_rows("sample_and_assess", self._with_action, [envs])
        self._update = self.compile("update", self.update)

    def _after_setup(self) -> None:
        spec, context, self._assesses_while_acting = self.spec, self.context, False
        if not context.learning:
            self.policy.eval()
            return
        self.buffer: RolloutBuffer = spec.buffer.build(replace(context, num_envs=1) if spec.whole_episodes else context)
        if spec.whole_episodes:
            self.buffer = WholeEpisodes(self.buffer, context.num_envs)
        self.moving_statistics = MovingStatistics(
            self, self.policy, self.trained_networks(), self.distribution_and_value
        )
        plain = type(self).act is OnPolicyAgent.act and type(self.policy) is StochasticPolicy
        large = spec.shared_network and context.observations.size >= LARGE_OBSERVATION
        self._assesses_while_acting = plain and large and not (spec.whole_episodes or self._recurrence)

    def _in_chunks(self, assess: Callable[..., dict[str, Tensor]]) -> Callable[..., dict[str, Array]]:
        """``assess(obs, action, mask)`` on the chunks that ``update`` will see, so that its first ratio is 1."""

        def on_tensors(batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
            with inference(*self.trained_networks()):
                return assess(batch.obs, batch.action, batch.mask)

        def on_arrays(obs: Array, action: Array, mask: Array | None) -> dict[str, Array]:
            batch: Any = OnPolicyBatch(obs, action, None, None, None, None, mask, {})
            results = {name: np.empty(len(obs), np.float32) for name in ASSESSED}
            for rows in split_chunks(obs, math.ceil(obs["obs"].size / MAX_CHUNK)):
                for name, values in compiled(batch.map(itemgetter(rows))).items():
                    results[name][rows] = values
            return results

        compiled = self.compile("assess_chunks", on_tensors)
        return on_arrays

    def _log_prob_and_value(self, obs: Tensor, action: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        distribution, value = self.distribution_and_value(obs, mask)
        return dict(zip(ASSESSED, (distribution.log_prob(action), value), strict=True))

    def _with_action(self, obs: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        distribution, value = self.distribution_and_value(obs, mask)
        action = distribution.sample()
        return dict(zip(ASSESSED, (distribution.log_prob(action), value), strict=True), action=action)
