"""Many made-up sweeps at once, judged by the product's own statistics. A distribution is its quantile function."""

import itertools

import numpy as np
from scipy.special import ndtri

from rlframe.study.significance import LEVEL, Family
from rlframe.study.statistics import chance_to_beat, interquartile_mean

GRID = (np.arange(20_000) + 0.5) / 20_000


def normal(mean, spread=1):
    return lambda u: mean + spread * ndtri(u)


def two_peaks(solved, spread=5):
    """A run scores near 500 with probability ``solved``, and otherwise near 10. Without a spread, scores tie."""

    def quantile(u):
        high = u > 1 - solved
        within = (u - high * (1 - solved)) / np.where(high, solved, 1 - solved)
        return np.where(high, 500, 10) + spread * ndtri(within)

    return quantile


SHAPES = {
    "Normal": normal(0),
    "Two peaks, 50% solve": two_peaks(0.5),
    "Two peaks, 74% solve": two_peaks(0.74),
    "Two peaks, 90% solve": two_peaks(0.9),
}
NULLS = {
    "Normal, 2 equal variants": [normal(0)] * 2,
    "Normal, 5 equal variants": [normal(0)] * 5,
    "Normal, 3 equal variants, far above 2 equal ones": [normal(50)] * 3 + [normal(0)] * 2,
    "Normal, 3 equal pairs, far apart": [normal(100), normal(50), normal(0)] * 2,
    "Normal, 10 equal variants": [normal(0)] * 10,
    "Two peaks, 2 equal variants": [two_peaks(0.5)] * 2,
    "Two peaks, 5 equal variants": [two_peaks(0.5)] * 5,
    "Two peaks of tied scores, 5 equal variants": [two_peaks(0.5, spread=0)] * 5,
    "Two peaks, 3 variants that solve 90%, and 2 that solve 10%": [two_peaks(0.9)] * 3 + [two_peaks(0.1)] * 2,
}
ERRATIC_AND_STEADY = {
    "Normal, the same mean and 3 times the spread": [normal(0, 3), normal(0)],
    "Normal, the same mean and 10 times the spread": [normal(0, 10), normal(0)],
    "1 variant that solves 50%, and 1 between its peaks": [two_peaks(0.5), normal(250)],
    "2 variants that solve 50%, and 3 between their peaks": [two_peaks(0.5)] * 2 + [normal(250)] * 3,
}


def draw(shapes, seeds, trials, stream=0):
    rng = np.random.default_rng([seeds, stream])
    return [shape(rng.random((trials, seeds))) for shape in shapes]


def true_chance(one, other):
    return chance_to_beat(one(GRID), other(GRID)).value


def verdicts(shapes, seeds, trials, pairs, measure=0):
    """By pair and trial: 1 if the first is called better, -1 if the second, and 0 for no verdict."""
    scores = draw(shapes, seeds, trials, measure)
    family = Family(scores, families=2)
    for a, b in pairs:
        lead = np.sign(chance_to_beat(scores[a], scores[b]).value - 0.5)
        yield lead * (family.p_value(a, b, range(len(shapes))) < LEVEL)


def false_alarms(shapes, seeds, trials):
    """The share of sweeps in which any variant is called better than one that it does not beat more often than not.

    The final score and the area are drawn independently, which gives more false alarms than if they agree.
    """
    pairs = list(itertools.combinations(range(len(shapes)), 2))
    truth = np.sign(np.round([[true_chance(shapes[a], shapes[b]) - 0.5] for a, b in pairs], 4))
    called = np.array([list(verdicts(shapes, seeds, trials, pairs, measure)) for measure in range(2)])
    return ((called != 0) & (called != truth)).any(axis=(0, 1)).mean()


def power(shapes, seeds, trials):
    """The share of sweeps in which the first variant is called better than the second, by one measure."""
    return np.mean(next(verdicts(shapes, seeds, trials, [(0, 1)])) == 1)


def iqm_coverage(shape, seeds, trials, interval=lambda scores: interquartile_mean(scores)[1:]):
    return _held(shape(0.25 + GRID / 2).mean(), *interval(*draw([shape], seeds, trials)))


def chance_coverage(one, other, seeds, trials):
    return _held(true_chance(one, other), *chance_to_beat(*draw([one, other], seeds, trials))[1:])


def _held(truth, low, high):
    return None if low is None else np.mean((low <= truth) & (truth <= high))
