"""The estimator lab: the bias and variance of estimators, against a finite MDP's exact values."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import field_validator
from scipy import sparse

from rlframe.errors import InputError, RunError
from rlframe.interfaces.estimator import Estimator
from rlframe.interfaces.records import Array
from rlframe.mdp import FiniteMDP, evaluate_policy, occupancy, softmax_policy
from rlframe.study.lab_episodes import NEGLIGIBLE, lengths, sample, with_horizon
from rlframe.wiring import registry
from rlframe.wiring.spec import Spec, option, validate

LAMBDAS = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1.0)
USUAL_STEPS = 500_000
MAX_STEPS = 20_000_000
STANDARD_ERRORS = 4
"""A mean is called biased when it lies this many standard errors from the truth."""


class LabSettings(Spec):
    estimator: tuple[Estimator, ...] = option(
        None, "Names joined by commas, or a list in which each may have options; null is all.", min_length=1
    )
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    logits: tuple[tuple[float, ...], ...] | None = option(None, "The softmax policy, [S,A]; null is uniform.")
    horizon: int | None = option(None, "Terminate every episode after this many steps.", ge=1)
    critic_error: float | None = option(
        None, "The wrong critic's root mean square error; null is a quarter of the values' own size.", ge=0, le=1e100
    )
    discount_gradient: bool = option(True, "Weight step t by γ^t, as the exact gradient does.")
    episodes: int | None = option(None, f"Episodes to sample; null takes about {USUAL_STEPS:,} steps.", ge=2)
    seed: int = option(0, "The source of the episodes and of the critic's error.", ge=0)

    @field_validator("estimator", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if given is None:
            return [entry.name for entry in registry.entries("estimator")]
        if isinstance(given, str):
            return [name.strip() for name in given.split(",")]
        return given if isinstance(given, list | tuple) else [given]


class Errors(NamedTuple):
    """mse = bias² + variance. ``bias`` is corrected for sampling noise, and is known to within ``resolution``."""

    bias: float
    variance: float
    mse: float
    resolution: float
    biased: bool
    """Whether the mean is further from the truth than the resolution."""


@dataclass(frozen=True)
class Measurement:
    estimator: Estimator
    critic: Literal["exact", "wrong"]
    advantage: Errors
    """Of one step's advantage, given its state and action, averaged over the discounted visits."""
    gradient: Errors
    """Of one episode's gradient, summed over the logits."""
    mean_gradient: Array
    """[S,A]."""


@dataclass(frozen=True)
class LabResult:
    settings: LabSettings
    episodes: int
    critic_error: float
    expected_return: float
    gradient: Array
    """The exact gradient of the expected return in the logits, [S,A]."""
    measurements: list[Measurement]
    curves: list[list[Measurement]]
    """For each critic and each estimator with a field ``lam``, the same at a range of λ."""


def lab(mdp: FiniteMDP, estimator: Any = None, **settings: Any) -> LabResult:
    """Run estimators on the same episodes, with the exact critic and a wrong one. See ``LabSettings``."""
    return run_lab(mdp, validate(LabSettings, {"estimator": estimator, **settings}))


def run_lab(mdp: object, settings: LabSettings) -> LabResult:
    if not isinstance(mdp, FiniteMDP):
        raise InputError(f"the lab needs a FiniteMDP, whose states are observed, not a {type(mdp).__name__}")
    bench = _Bench(mdp, settings)
    measurements = [bench.measure(one, critic) for critic in bench.critics for one in settings.estimator]
    families = {repr(family): family for one in settings.estimator if (family := list(_over_lambda(one)))}
    curves = [
        [bench.measure(one, critic) for one in family] for critic in bench.critics for family in families.values()
    ]
    return LabResult(
        settings, bench.episodes, bench.critic_error, bench.exact.expected_return, bench.gradient, measurements, curves
    )


def _over_lambda(estimator: Estimator) -> Iterator[Estimator]:
    for lam in LAMBDAS if "lam" in type(estimator).model_fields else ():
        with suppress(InputError):  # Its λ may have a narrower range.
            yield validate(type(estimator), {**vars(estimator), "lam": lam})


class _Bench:
    """The exact answers, and the episodes that every estimator gets."""

    def __init__(self, given: FiniteMDP, settings: LabSettings) -> None:
        self.settings, gamma, rng = settings, settings.gamma, np.random.default_rng(settings.seed)
        logits = np.zeros(given.allowed.shape) if settings.logits is None else settings.logits
        mdp, policy = given, softmax_policy(given, logits)
        scores = _scores(policy)
        if settings.horizon:  # Values depend on the time, but every step has the same logits.
            mdp, end = with_horizon(given, settings.horizon), np.eye(1, given.num_actions)
            policy = np.vstack([np.tile(policy, (settings.horizon, 1)), end])
            scores = sparse.vstack([scores] * settings.horizon + [sparse.csr_array((end.size, scores.shape[1]))])
        self.scores = sparse.csr_array(scores)

        self.exact = evaluate_policy(mdp, policy, gamma)
        visits = occupancy(mdp, policy, gamma) * ~mdp.terminal[:, None]
        if not visits.any():
            raise InputError("every episode starts in a terminal state, so there is nothing to estimate")
        advantage = np.where(mdp.allowed, self.exact.advantage, 0)
        self.gradient: Array = ((visits * advantage).ravel() @ self.scores).reshape(given.allowed.shape)
        # With these weights, the squared length of an episode's mean errors is the mean squared bias.
        weights = np.divide(1, np.sqrt(visits * visits.sum()), out=np.zeros_like(visits), where=visits > 0)
        self.pair_weights = sparse.diags_array(weights.ravel(), format="csr")

        share, noise = visits.sum(axis=1) / visits.sum(), rng.standard_normal(mdp.num_states) * ~mdp.terminal
        size = math.sqrt(share @ self.exact.v**2) or 1.0
        self.floor = 10 * NEGLIGIBLE * size
        """Rounding and the cut of endless episodes can account for a bias up to this."""
        self.critic_error = size / 4 if settings.critic_error is None else settings.critic_error
        self.critics: dict[Literal["exact", "wrong"], Array] = {
            "exact": self.exact.v,
            "wrong": self.exact.v + noise * (self.critic_error / math.sqrt(share @ noise**2)),
        }

        limit, length = lengths(mdp, policy, gamma)
        self.episodes = settings.episodes or max(round(USUAL_STEPS / length), 100)
        if self.episodes > MAX_STEPS / length:
            most = int(MAX_STEPS / length)
            raise InputError(("episodes", f"should be at most {most:,}, since each has about {length:,.0f} steps"))
        self.steps = steps = sample(mdp, policy, self.episodes, limit, rng)
        self.discount, self.true_advantage = gamma**steps.time, advantage[steps.state, steps.action]
        pair = steps.state * mdp.num_actions + steps.action
        cells, self.cell = np.unique(steps.episode * policy.size + pair, return_inverse=True)
        self.pattern = cells % policy.size, np.searchsorted(cells, np.arange(self.episodes + 1) * policy.size)

    def measure(self, estimator: Estimator, critic: Literal["exact", "wrong"]) -> Measurement:
        estimate = estimator.checked_estimate(self.steps.rollout(self.critics[critic]), self.settings.gamma)[0].ravel()
        if not np.isfinite(estimate).all():
            raise RunError(f"{type(estimator).__name__} gave advantages that are not finite")
        error = estimate - self.true_advantage
        sums = self._by_episode(self.discount * error) @ self.pair_weights
        _, advantage = self._errors(sums, np.zeros(sums.shape[1]))
        mse = float(self.discount @ error**2 / self.discount.sum())
        advantage = advantage._replace(variance=max(mse - advantage.bias**2, 0.0), mse=mse)

        discounts = self.settings.discount_gradient and not estimator.discounts_from_start
        gradients = self._by_episode(estimate * self.discount if discounts else estimate) @ self.scores
        mean, gradient = self._errors(gradients, self.gradient.ravel())
        return Measurement(estimator, critic, advantage, gradient, mean.reshape(self.gradient.shape))

    def _by_episode(self, values: Array) -> Any:
        """The sums of the steps' values for each episode and pair of state and action, [episodes,S*A]."""
        return sparse.csr_array((np.bincount(self.cell, values), *self.pattern), (self.episodes, self.scores.shape[0]))

    def _errors(self, samples: Any, truth: Array) -> tuple[Array, Errors]:
        """The mean of independent rows, and their errors as estimates of ``truth``."""
        count, mean = self.episodes, samples.sum(axis=0) / self.episodes
        variance = max(float(samples.data @ samples.data - count * mean @ mean) / (count - 1), 0.0)
        distance, noise = float(np.linalg.norm(mean - truth)), math.sqrt(variance / count)
        bias, resolution = math.sqrt(max(distance**2 - noise**2, 0.0)), STANDARD_ERRORS * noise + self.floor
        return mean, Errors(bias, variance, bias**2 + variance, resolution, distance > resolution)


def _scores(policy: Array) -> Any:
    """∇log π(a|s) in the logits, a row for each pair: 1 at (s,a), minus π(·|s)."""
    states, actions = policy.shape
    blocks = np.eye(actions) - policy[:, None, :]
    return sparse.csr_array(sparse.bsr_array((blocks, np.arange(states), np.arange(states + 1))))
