"""Estimates over seeds, with intervals that assume nothing about the shape of the scores.

Scores often have two peaks, since a seed solves the task or does not. The bootstrap and Student's t both fail there.
The last axis of every array of scores holds the seeds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlframe.interfaces.records import Array

CONFIDENCE = 0.95
INTERVAL_SEEDS = 10
"""The fewest that get an interval. If a quarter of all runs fail, n seeds miss them all with probability 0.75^n,
and then nothing in the scores shows it. That is 24% at five seeds, 7.5% at nine and 5.6% at ten."""
LEAST_COVERAGE = 0.93
"""Where one end misses that often, the other is widened, so that the interval still holds the truth this often."""

Scores = Sequence[float] | Array


class Estimate(NamedTuple):
    """A statistic and its interval: numbers, or arrays for a curve. With too few seeds, the ends are None."""

    value: Any
    low: Any = None
    high: Any = None


class Curve(NamedTuple):
    x: Array
    y: Estimate
    """The ends of its interval are NaN at each x that too few runs span."""
    runs: Array
    """[run,x], and NaN outside a run's span."""


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half.

    The true IQM is the mean of the quantiles from 25% to 75%. Each quantile has an exact confidence limit, which is
    one of the sorted scores, and each end of the interval is the mean of those limits.
    """
    from scipy.special import betaincinv

    ordered = np.sort(np.asarray(scores, float))
    count = ordered.shape[-1]
    value = _mean(ordered[..., count // 4 : count - count // 4])
    if count < INTERVAL_SEEDS:
        return _estimate(value)
    # The j-th lowest score is a lower limit for every quantile above this one. Below the second's, the lowest serves.
    j = np.arange(2, count + 1)
    miss = min((1 - CONFIDENCE) / 2, 1 - LEAST_COVERAGE - 0.75**count)
    quantiles = betaincinv(j, count - j + 1, 1 - miss)
    weights = np.diff([0.25, *quantiles.clip(0.25, 0.75), 0.75])
    return _estimate(value, _mean(ordered, weights), _mean(ordered, weights[::-1]))


def chance_to_beat(one: Scores, other: Scores) -> Estimate:
    """The probability that a run of ``one`` scores above a run of ``other``. A tie counts half.

    It varies most if one variant's scores are constant and the other's have a peak on each side. It is then a
    binomial proportion over the seeds, and the interval is Clopper and Pearson's for that case.
    """
    from scipy.special import betaincinv

    n, m = np.shape(one)[-1], np.shape(other)[-1]
    chance = (pooled_ranks(one, other)[..., :n].sum(-1) - n * (n + 1) / 2) / (n * m)
    if (seeds := min(n, m)) < INTERVAL_SEEDS:
        return _estimate(chance)

    def lower_limit(share: Array) -> Array:
        return np.where(share > 0, betaincinv(seeds * share, seeds * (1 - share) + 1, (1 - CONFIDENCE) / 2), 0)

    return _estimate(chance, lower_limit(chance), 1 - lower_limit(1 - chance))


def pooled_ranks(*samples: Scores) -> Array:
    """Tied scores share their mean rank. Scores that agree to twelve digits differ only by rounding, and are tied."""
    from scipy.stats import rankdata

    mantissa, exponent = np.frexp(np.concatenate(samples, axis=-1, dtype=float))
    ranks: Array = rankdata(np.ldexp(mantissa.round(12), exponent), axis=-1)
    return ranks


def area_under_curve(steps: Array, returns: Array, budget: int, every: int) -> float:
    """Divided by the budget, so that it is a mean return. An evaluation stands for the steps since the one before.

    It counts at the step where it was due, which several envs overshoot. The last one lasts until the budget's end.
    """
    due = steps // every * every if every else steps
    return float(_mean(returns, np.diff([0, *due[:-1].clip(max=budget), budget])))


def censored_median(values: Sequence[float | None]) -> float | None:
    """The value that half the runs needed at most. None is a run that never arrived, and is not left out."""
    arrived = sorted(value for value in values if value is not None)
    middle = (len(values) - 1) // 2
    return arrived[middle] if 0 <= middle < len(arrived) else None


def band(series: Sequence[tuple[Array, Array]], points: int) -> Curve:
    """The interquartile mean of several runs' (x, y), at each x over the runs that span it."""
    x = np.unique(np.concatenate([one for one, _ in series]))
    x = x if len(x) <= points or len(series) == 1 else np.linspace(x[0], x[-1], points)
    y = np.array([np.interp(x, *one, left=np.nan, right=np.nan) for one in series])
    spanning, group = np.unique(~np.isnan(y.T), axis=0, return_inverse=True)
    estimate = np.full((3, len(x)), np.nan)
    for index, runs in enumerate(spanning):
        if runs.any():
            here = group.ravel() == index
            for row, part in zip(estimate, interquartile_mean(y[runs].T[here]), strict=True):
                row[here] = np.nan if part is None else part
    return Curve(x, Estimate(*estimate), y)


def _mean(values: Array, weights: Array | None = None) -> Any:
    """Rounding cannot take it outside the values."""
    return np.average(values, -1, weights).clip(values.min(-1), values.max(-1))


def _estimate(*parts: Any) -> Estimate:
    return Estimate(*(float(part) if np.ndim(part) == 0 else part for part in parts))
