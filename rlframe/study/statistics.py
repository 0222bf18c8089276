"""Estimates over seeds. Resampling is seeded, so the same scores always give the same figures."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlframe.interfaces.records import Array

CONFIDENCE = 0.95
RESAMPLES = 2_000
MIN_SEEDS = 5
"""With fewer, a bootstrap has too little to draw from, and no comparison gets a verdict."""
BATCH_VALUES = 2_000_000


class Estimate(NamedTuple):
    """A statistic and its percentile-bootstrap interval: numbers, or arrays for a curve."""

    value: Any
    low: Any
    high: Any


class Curve(NamedTuple):
    x: Array
    y: Estimate


def interquartile_mean(scores: Sequence[float] | Array) -> Estimate:
    """The mean of the middle half along the last axis, which holds the seeds."""
    return _bootstrap(_middle_mean, np.asarray(scores, float))


def chance_to_beat(one: Sequence[float], other: Sequence[float]) -> Estimate:
    """The probability that a run of ``one`` scores above a run of ``other``. A tie counts half."""
    from scipy.stats import rankdata

    def chance(first: Array, second: Array, axis: int) -> Any:
        ranks = rankdata(np.concatenate([first, second], axis), axis=axis)
        return (ranks[..., : len(one)].mean(axis) - (len(one) + 1) / 2) / len(other)

    return _bootstrap(chance, np.asarray(one, float), np.asarray(other, float))


def p_value(one: Sequence[float], other: Sequence[float]) -> float:
    """Of the two-sided Mann-Whitney test, whose statistic is that probability."""
    from scipy.stats import mannwhitneyu

    return 1.0 if len({*one, *other}) == 1 else float(mannwhitneyu(one, other).pvalue)


def _bootstrap(statistic: Callable[..., Any], *samples: Array) -> Estimate:
    """By percentiles: SciPy's default, BCa, is NaN for identical scores."""
    from scipy.stats import bootstrap

    low = high = value = statistic(*samples, axis=-1)
    if min(sample.shape[-1] for sample in samples) > 1:
        low, high = bootstrap(
            samples,
            statistic,
            n_resamples=RESAMPLES,
            batch=max(BATCH_VALUES // sum(sample.size for sample in samples), 1),
            axis=-1,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    return Estimate(*(float(one) if np.ndim(one) == 0 else one for one in (value, low, high)))


def censored_median(values: Sequence[float | None]) -> float | None:
    """The value that half the runs needed at most. None is a run that never arrived, and is not left out."""
    arrived = sorted(value for value in values if value is not None)
    middle = (len(values) - 1) // 2
    return arrived[middle] if 0 <= middle < len(arrived) else None


def band(series: Sequence[tuple[Array, Array]], points: int) -> Curve:
    """The interquartile mean of several runs' (x, y), at each x over the runs that span it."""
    x = np.unique(np.concatenate([one for one, _ in series]))
    x = x if len(x) <= points or len(series) == 1 else np.linspace(x[0], x[-1], points)
    y = np.array([np.interp(x, *one, left=np.nan, right=np.nan) for one in series]).T
    spanning, group = np.unique(~np.isnan(y), axis=0, return_inverse=True)
    estimate = np.full((3, len(x)), np.nan)
    for index, runs in enumerate(spanning):
        if runs.any():
            estimate[:, group.ravel() == index] = _bootstrap(_middle_mean, y[group.ravel() == index][:, runs])
    return Curve(x, Estimate(*estimate))


def _middle_mean(sample: Array, axis: int) -> Any:
    """SciPy's ``trim_mean`` at a third of its cost, which counts when every point of a curve is resampled."""
    ordered = np.array(np.moveaxis(sample, axis, -1), order="C")
    ordered.sort()
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)
