"""The skeleton of an on-policy actor-critic: collect a rollout, estimate advantages, take gradient steps."""

import math
from abc import abstractmethod
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from rlframe.deep.agent import DeepAgent, inference
from rlframe.deep.normalization import ReturnScale
from rlframe.deep.policies import StochasticPolicy
from rlframe.interfaces.agent import Metrics
from rlframe.interfaces.on_policy_spec import OnPolicySpec
from rlframe.interfaces.records import Array, Rollout, Transition

SpecT = TypeVar("SpecT", bound=OnPolicySpec)
T = TypeVar("T")


class OnPolicyBatch(NamedTuple, Generic[T]):
    """B steps. ``log_prob`` and ``value`` are those of the networks that took them."""

    obs: T
    action: T
    log_prob: T
    value: T
    advantage: T
    target: T
    mask: T | None


class OnPolicyAgent(DeepAgent[SpecT]):
    """Provides ``policy`` and ``critic``. A subclass makes an optimiser in ``setup`` and writes ``update``."""

    policy: StochasticPolicy

    @abstractmethod
    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        """One gradient step in plain torch, on normalised observations. Returns scalar metrics."""

    def value(self, obs: Tensor) -> Tensor:
        """The critic's V(obs), [B]."""
        value: Tensor = self.critic(obs).squeeze(1)
        return value

    def _skeleton(self) -> None:
        actions = self.context.actions
        network = self.network(actions.n or actions.size, output_gain=0.01)
        self.policy = StochasticPolicy(network, actions, self.spec.log_std)
        self.critic = self.network(1, output_gain=1.0)
        self.return_scale = ReturnScale(self.context.num_envs)
        if self.context.learning:
            self.buffer = self.spec.buffer.build(self.context)
        self._assess = self.executor.compile("assess", self._assess_steps)
        self._update = self.executor.compile("update", self._update_normalized)

    def observe(self, transition: Transition) -> Metrics | None:
        self.buffer.add(transition)
        self.steps += len(transition)
        collected = len(self.buffer)
        if collected < self.spec.rollout_steps * self.context.num_envs:
            return None
        # Schedules stand where the rollout began, so that a rate that ends at 0 wastes no rollout.
        self.advance_schedules(self.steps - collected)
        batch = self.prepare(self.buffer.drain(self.spec.rollout_steps))
        self.normalizer.update(batch.obs)
        return {**self.learn(batch), "explained_variance": _explained_variance(batch.value, batch.target)}

    def truncate(self, envs: Array) -> None:
        self.buffer.truncate(envs)
        self.return_scale.running[envs] = 0

    def prepare(self, steps: Transition) -> OnPolicyBatch[Array]:
        """From a rollout [T,N] to a flat batch with its advantages and targets."""
        shape, gamma = steps.reward.shape, self.spec.gamma
        flat = steps.map(lambda array: array.reshape(-1, *array.shape[2:]))
        seen = self._assess(flat.obs, flat.action, flat.next_obs, flat.mask)
        # The estimator works on raw rewards; only the critic's unit is scaled.
        unit = self.return_scale.update(steps, gamma) if self.spec.normalize_reward else 1.0
        rollout = Rollout(
            reward=steps.reward,
            value=unit * seen["value"].reshape(shape),
            next_value=unit * seen["next_value"].reshape(shape),
            terminated=steps.terminated,
            truncated=steps.truncated,
        )
        estimates = self.spec.estimator.estimate(rollout, gamma)
        if any(np.shape(estimate) != shape for estimate in estimates):
            raise ValueError(f"{type(self.spec.estimator).__name__} should return two arrays of the shape {shape}")
        advantage, target = ((estimate / unit).astype(np.float32).ravel() for estimate in estimates)
        return OnPolicyBatch(flat.obs, flat.action, seen["log_prob"], seen["value"], advantage, target, flat.mask)

    def learn(self, batch: OnPolicyBatch[Array]) -> Metrics:
        """Epochs of shuffled minibatches, equal in size to within one row. Returns their mean metrics."""
        size = len(batch.obs)
        count = math.ceil(size / (self.spec.batch_size or size))
        reports = []
        for _ in range(self.spec.epochs):
            if count == 1:
                reports.append(self._update(*batch))
                continue
            for rows in np.array_split(self.rng.permutation(size), count):
                reports.append(self._update(*[None if array is None else array.take(rows, 0) for array in batch]))
        return {name: sum(report[name] for report in reports) / len(reports) for name in reports[0]}

    def _assess_steps(self, obs: Tensor, action: Tensor, next_obs: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        with inference(self.policy, self.critic):
            obs, next_obs = self.normalizer(obs), self.normalizer(next_obs)
            log_prob = self.policy.distribution(obs, mask).log_prob(action)
            return {"log_prob": log_prob, "value": self.value(obs), "next_value": self.value(next_obs)}

    def _update_normalized(self, obs: Tensor, *rest: Tensor) -> dict[str, Tensor]:
        return self.update(OnPolicyBatch(self.normalizer(obs), *rest))


def _explained_variance(value: Array, target: Array) -> float:
    """1 for a perfect critic, 0 for one no better than a constant."""
    centred, residual = target - target.mean(), target - value
    residual -= residual.mean()
    total = float(centred @ centred)
    return 1 - float(residual @ residual) / total if total else 0.0
