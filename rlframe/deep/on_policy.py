"""The skeleton of an on-policy agent: collect a rollout, estimate advantages, take gradient steps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor, nn

from rlframe.deep.agent import DeepAgent
from rlframe.deep.distributions import Distribution
from rlframe.deep.episodes import EpisodeClock, WholeEpisodes
from rlframe.deep.losses import ratio_metrics
from rlframe.deep.modes import OnPolicyMode, inference, random_rows
from rlframe.deep.normalization import ReturnScale
from rlframe.deep.notes import Notes
from rlframe.deep.policies import Outputs, StochasticPolicy
from rlframe.deep.recentering import input_layers, update_and_recenter
from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.buffer import RolloutBuffer
from rlframe.interfaces.on_policy_spec import OnPolicySpec
from rlframe.interfaces.records import Array, Rollout, Transition

SpecT = TypeVar("SpecT", bound=OnPolicySpec)
T = TypeVar("T")

_CHUNK = 2**21
"""The most numbers of observations that are valued at once."""
_GLANCE = 2**17
"""The most numbers of observations that are passed through the policy for a diagnostic alone."""
_LARGE_OBSERVATION = 2**12
"""From this size on, it pays to note values while acting, where a shared network gives them anyway."""
_MANY_STEPS = 128
"""From here on, batches of whole episodes seldom repeat a size, and to collect one takes far longer than its update."""


class OnPolicyBatch(NamedTuple, Generic[T]):
    """B steps. ``log_prob`` and ``value`` are those of the networks before the update."""

    obs: T
    action: T
    log_prob: T
    value: T
    advantage: T
    target: T
    mask: T | None


class OnPolicyAgent(DeepAgent[SpecT]):
    """Provides ``policy`` and ``critic``. A subclass makes an optimiser in ``setup`` and writes ``update``.

    A full rollout goes through ``improve``: ``prepare`` (which calls ``estimate``) makes it a batch,
    and ``learn`` runs ``update`` on each of its ``minibatches``. Any of these can be overridden.
    """

    policy: StochasticPolicy
    transient = (*DeepAgent.transient, "_mode", "_input_layers")
    updates_normalizer = True
    """False for a copy that is handed another agent's statistics."""

    @abstractmethod
    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """One gradient step in plain torch, on normalised observations. Returns scalar metrics."""

    def value(self, obs: Tensor) -> Tensor:
        """The critic's V(obs), [B]; 0 for an agent without one."""
        return self.critic(obs).squeeze(1) if self.spec.has_critic else obs.new_zeros(len(obs))

    def distribution_and_value(self, obs: Tensor, mask: Tensor | None) -> tuple[Distribution, Tensor]:
        """``policy.distribution`` and ``value``, with one pass through a shared network."""
        if not isinstance(self.policy.network, Outputs):
            return self.policy.distribution(obs, mask), self.value(obs)
        output = self.policy.network.network(obs)
        return self.policy.head(output[:, :-1], mask), output[:, -1:].squeeze(1)

    def drift(self, batch: OnPolicyBatch[Tensor], *, whole: bool = False) -> dict[str, Tensor]:
        """``approx_kl`` and ``clip_fraction`` of the policy as it is now, against the one that took the batch.

        Of a large batch it takes evenly spaced steps, unless a decision needs the ``whole``.
        """
        if not whole and (stride := math.ceil(batch.obs.numel() / _GLANCE)) > 1:
            fields: list[Any] = [None if field is None else field[::stride] for field in batch]
            batch = OnPolicyBatch(*fields)
        with inference(self.policy):
            log_prob = self.policy.distribution(batch.obs, batch.mask).log_prob(batch.action)
        return ratio_metrics(log_prob - batch.log_prob)

    def compile(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Have the executor run ``function(batch, *tensors)`` as it runs ``update``. Call it on ``*batch, *arrays``."""
        spec, size = self.spec, len(OnPolicyBatch._fields)
        large = spec.rollout_steps * self.context.num_envs >= _MANY_STEPS

        def normalized(obs: Tensor, *rest: Tensor) -> Any:
            return function(OnPolicyBatch(self.normalizer(obs), *rest[: size - 1]), *rest[size - 1 :])

        return self.executor.compile(name, normalized, eager=spec.whole_episodes and large and not spec.batch_size)

    def _skeleton(self) -> None:
        spec, context = self.spec, self.context
        width = context.actions.n or context.actions.size
        network = self.network(width + spec.shared_network, output_gain=0.01)
        if spec.has_critic:
            self.critic = Outputs(network, width, width + 1) if spec.shared_network else self.network(1, output_gain=1)
        network = Outputs(network, 0, width) if spec.shared_network else network
        self.policy = StochasticPolicy(network, context.actions, spec.log_std)
        self.return_scale, self.clock = ReturnScale(context.num_envs), EpisodeClock(context.num_envs)
        self.unit = 1.0
        """The return that the critic calls 1."""
        if context.learning and spec.whole_episodes:
            finished = spec.buffer.build(replace(context, num_envs=1))
            self.buffer: RolloutBuffer = WholeEpisodes(finished, context.num_envs)
        elif context.learning:
            self.buffer = spec.buffer.build(context)
        large = context.observations.size >= _LARGE_OBSERVATION
        noting = context.learning and large and spec.shared_network and not spec.whole_episodes
        self._notes = Notes(spec.rollout_steps, context.num_envs) if noting else None
        self._act_and_assess = self.executor.compile("act_and_assess", self._sample_and_assess)
        self._assess = self.executor.compile("assess", self._assess_steps)
        self._value_of = self.executor.compile("value", self._value_alone)
        self._move_statistics = self.executor.compile("move_statistics", self._show_to_policy, eager=True)
        self._update = self.compile("update", self.update)

    def _after_setup(self) -> None:
        if not self.context.learning:
            self.policy.eval()
            return
        shape, networks = self.context.observations.shape, [self.policy, *self._critics()]
        self._mode = OnPolicyMode(self.policy, shape)
        with inference(*networks):
            run = partial(self.distribution_and_value, mask=None)
            self._input_layers = input_layers(networks, run, random_rows(shape, 0)) if self.normalizer.running else []

    def _critics(self) -> list[nn.Module]:
        return [self.critic] if self.spec.has_critic else []

    def act(self, obs: Array, *, explore: bool, mask: Array | None = None) -> Array:
        if not (explore and self._notes and type(self.policy) is StochasticPolicy):
            return super().act(obs, explore=explore, mask=mask)
        seen: dict[str, Array] = self._act_and_assess(obs, mask)
        self._notes.latest = seen
        return seen["action"]

    def observe(self, transition: Transition) -> Metrics | None:
        spec = self.spec
        if self._notes:
            self._notes.keep(transition)
        self.buffer.add(transition)
        self.steps += len(transition)
        if spec.discount_gradient and not spec.whole_episodes:  # Whole episodes all start at 0.
            self.clock.tick(transition)
        if len(self.buffer) < spec.rollout_steps * self.context.num_envs:
            return None
        steps = self.buffer.drain(spec.rollout_steps)
        if spec.normalize_reward:
            self.unit = self.return_scale.update(steps, spec.gamma)
        # Statistics and schedules move after the update, so that it starts from the policy that acted. But the first
        # statistics change the input's scale, which would distort what several epochs had learned without them.
        early = self.scheduled_at == 0 and spec.epochs > 1
        if early:
            self._follow_statistics(steps.obs, recenter=False)
        metrics = self.improve(steps)
        if not early:
            self._follow_statistics(steps.obs, recenter=spec.epochs > 1)
        self.advance_schedules(self.steps)
        self.clock.begin_rollout()
        return metrics

    def _follow_statistics(self, obs: Array, *, recenter: bool) -> None:
        """Move the running statistics of the normaliser and of the policy's layers by a rollout [T,N,...]."""
        obs = obs.reshape(-1, *obs.shape[2:])
        if normalizing := self.updates_normalizer and self.normalizer.running:
            if recenter:
                update_and_recenter(self.normalizer, obs, self._input_layers)
            else:
                self.normalizer.update(obs)
        if self._mode.statistics:
            self._move_statistics(obs[:: math.ceil(obs.size / _CHUNK)])
        if self._notes and self._notes.count and (normalizing or self._mode.statistics):
            self._notes.whole = False  # They were taken under other statistics.

    def why_untrained(self) -> str | None:
        if self.scheduled_at or not isinstance(self.buffer, WholeEpisodes):
            return None
        wanted = self.spec.rollout_steps * self.context.num_envs
        return (
            f"an update needs {wanted:,} steps of episodes that have ended (agent.rollout_steps × env.num_envs), "
            f"and there were {len(self.buffer):,}; set env.max_episode_steps, raise steps, or lower agent.rollout_steps"
        )

    def _likely_scheduled_at(self) -> int:
        if not self.context.learning:
            return 0
        running = int(self.buffer.length.sum()) if isinstance(self.buffer, WholeEpisodes) else 0
        return self.steps - len(self.buffer) - running

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)
        self.clock.restart(envs)
        self.return_scale.running[envs] = 0

    def improve(self, steps: Transition) -> Metrics:
        """Learn from a rollout [T,N]."""
        batch = self.prepare(steps)
        return {**self.learn(batch), "explained_variance": _explained_variance(batch.value, batch.target)}

    def prepare(self, steps: Transition) -> OnPolicyBatch[Array]:
        """From a rollout [T,N] to a flat batch with its advantages and targets."""
        spec, unit, shape = self.spec, self.unit, steps.reward.shape
        flat = steps.map(lambda array: array.reshape(-1, *array.shape[2:]))
        usual = max(spec.rollout_steps * self.context.num_envs, _MANY_STEPS if spec.whole_episodes else 1)
        most = min(usual, max(_CHUNK // self.context.observations.size, 1))
        noted = self._notes.take(steps) if self._notes else None
        seen = noted or _in_chunks(self._assess, most, flat.obs, flat.action, flat.mask)
        value = seen["value"].reshape(shape)
        # The estimator works on raw rewards; only the critic's unit is scaled.
        rollout = Rollout(
            reward=steps.reward,
            value=unit * value,
            next_value=unit * self._next_value(steps, value, min(most, max(shape[1], most // 16))),
            terminated=steps.terminated,
            truncated=steps.truncated,
        )
        advantage, target = self.estimate(rollout)
        if spec.discount_gradient and not spec.estimator.discounts_from_start:
            advantage = advantage * spec.gamma ** self.clock.times(steps)
        advantage, target = ((estimate / unit).astype(np.float32).ravel() for estimate in (advantage, target))
        return OnPolicyBatch(flat.obs, flat.action, seen["log_prob"], seen["value"], advantage, target, flat.mask)

    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        """The weight of each step in the policy gradient, and the critic's target; both [T,N]."""
        return self.spec.estimator.checked_estimate(rollout, self.spec.gamma)

    def learn(self, batch: OnPolicyBatch[Array]) -> Metrics:
        """Run ``update`` on each minibatch, and return the mean metrics."""
        reports: list[Metrics] = [self._update(*minibatch) for minibatch in self.minibatches(batch)]
        if len(reports) == 1:
            return reports[0]
        return {name: sum(report[name] for report in reports) / len(reports) for name in reports[0]}

    def minibatches(self, batch: OnPolicyBatch[Array]) -> Iterator[OnPolicyBatch[Array]]:
        """Epochs of shuffled minibatches, equal in size to within one row."""
        size = len(batch.obs)
        count = math.ceil(size / (self.spec.batch_size or size))
        for _ in range(self.spec.epochs):
            if count == 1:
                yield batch
                continue
            for rows in np.array_split(self.rng.permutation(size), count):
                parts: list[Any] = [None if array is None else array.take(rows, 0) for array in batch]
                yield OnPolicyBatch(*parts)

    def _next_value(self, steps: Transition, value: Array, chunk: int) -> Array:
        """Within an episode it is the value of the step after, which is known."""
        unknown, next_value = steps.terminated | steps.truncated, np.empty_like(value)
        unknown[-1], next_value[:-1] = True, value[1:]
        next_value[unknown] = _in_chunks(self._value_of, chunk, steps.next_obs[unknown])["value"]
        return next_value

    def _sample_and_assess(self, obs: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        with inference(self.policy, self.critic):
            distribution, value = self.distribution_and_value(self.normalizer(obs), mask)
            return {
                "action": (action := distribution.sample()),
                "log_prob": distribution.log_prob(action),
                "value": value,
            }

    def _assess_steps(self, obs: Tensor, action: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        with inference(self.policy, *self._critics()):
            distribution, value = self.distribution_and_value(self.normalizer(obs), mask)
            return {"log_prob": distribution.log_prob(action), "value": value}

    def _show_to_policy(self, obs: Tensor) -> None:
        with self._mode.moving_statistics():
            self.policy.distribution(self.normalizer(obs))

    def _value_alone(self, obs: Tensor) -> dict[str, Tensor]:
        with inference(*self._critics()):
            return {"value": self.value(self.normalizer(obs))}


def _in_chunks(function: Callable[..., dict[str, Array]], size: int, *arrays: Any) -> dict[str, Array]:
    """``function`` of each row, always called on ``size`` rows, so that one recording and little memory serve."""
    count = len(arrays[0])
    if count == size:
        return function(*arrays)
    chunks = (np.arange(start, start + size) for start in range(0, count, size))
    parts = [function(*(None if x is None else x.take(rows, 0, mode="clip") for x in arrays)) for rows in chunks]
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}


def _explained_variance(value: Array, target: Array) -> float:
    """1 for a perfect critic, 0 for one no better than a constant."""
    residual = target - value
    centred, residual = target - target.sum() / len(target), residual - residual.sum() / len(target)
    total = float(centred @ centred)
    return 1 - float(residual @ residual) / total if total else 0.0
