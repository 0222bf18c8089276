"""Mann-Whitney tests between variants, corrected so that a whole sweep has a false verdict at most 5% of the time.

Bonferroni's correction counts every pair, and ten pairs are more than five seeds can outweigh. A step-down procedure
(Ryan's) also uses the evidence of the other variants: a pair differs if every group of variants that holds the pair
differs, where a group of s among k variants is tested at s/k of the level. A false verdict then needs a group of equal
variants to fail its test, and the levels of the largest such groups add up to at most the whole.

The last axis of every array of scores holds the seeds.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.study.statistics import Scores, pooled_ranks

LEVEL = 0.05
STEP_DOWN_UP_TO = 6
"""Each further variant triples the number of tests, so more variants get Bonferroni's correction."""
EXACT_UP_TO = 60
"""Runs in one test. With more, the normal approximation serves."""

Group = frozenset[int]


class Family:
    """The comparisons among the variants of one env, by one measure. ``families`` of them share the level equally."""

    def __init__(self, scores: Sequence[Scores], families: int) -> None:
        self.scores, self.families = scores, families
        self.steps_down = len(scores) <= STEP_DOWN_UP_TO
        self._test = cache(self._test_sides)

    @property
    def seeds_needed(self) -> int:
        """The fewest at which a pair can differ, as it does if all runs of one lie above all runs of the other."""
        return _seeds_to_outweigh(self._factor(2))

    @property
    def seeds_enough(self) -> int:
        """The fewest at which such a pair differs whatever the other variants score."""
        k = len(self.scores)
        return _seeds_to_outweigh(self.families * k * (k - 1)) if self.steps_down and k > 2 else self.seeds_needed

    def p_value(self, one: int, other: int, peers: Iterable[int]) -> Any:
        """Corrected, and so to be held against ``LEVEL``. ``peers`` are the variants that these can be compared to."""
        pair = frozenset({one, other})
        groups = [pair | more for more in _subsets(frozenset(peers) - pair)] if self.steps_down else [pair]
        tests = [self._test_group(group) * self._factor(len(group)) for group in groups]
        tests += [sign_test(self.scores[a], self.scores[b]) * self._factor(2) for a, b in [(one, other), (other, one)]]
        return np.max(tests, axis=0).clip(max=1)

    def _factor(self, size: int) -> float:
        return self.families * (len(self.scores) / size if self.steps_down else math.comb(len(self.scores), 2))

    def _test_group(self, group: Group) -> Any:
        """A group differs if two of its variants do, or if it can be split into two sides that do."""
        pairs = [(frozenset({a}), frozenset({b})) for a, b in itertools.combinations(sorted(group), 2)]
        splits = [(group - side, side) for side in _subsets(group - {min(group)}) if side]
        kinds = [pairs, splits] if len(group) > 2 else [pairs]
        least = [len(tests) * np.min([self._test(*sides) for sides in tests], axis=0) for tests in kinds]
        return len(kinds) * np.min(least, axis=0)

    def _test_sides(self, *sides: Group) -> Array:
        return mann_whitney(*(np.concatenate([self.scores[index] for index in side], axis=-1) for side in sides))


def _seeds_to_outweigh(factor: float) -> int:
    return next(n for n in itertools.count(1) if 2 / math.comb(2 * n, n) * factor < LEVEL)


def mann_whitney(one: Scores, other: Scores) -> Array:
    """The two-sided p. SciPy's exact method ignores ties, and its approximation is poor at five seeds."""
    from scipy.stats import mannwhitneyu

    n, ranks = np.shape(one)[-1], pooled_ranks(one, other)
    if (total := ranks.shape[-1]) > EXACT_UP_TO:
        approximate = mannwhitneyu(ranks[..., :n], ranks[..., n:], axis=-1, method="asymptotic").pvalue
        return np.where(np.ptp(ranks, axis=-1) > 0, approximate, 1.0)
    doubled = (2 * ranks).astype(np.uint8).reshape(-1, total)  # A tie can end in a half.
    distances = abs(doubled[:, :n].sum(-1, dtype=int) - n * (total + 1))
    tails = (_tail(pooled.tobytes(), min(n, total - n)) for pooled in np.sort(doubled))
    return np.reshape([tail[distance] for tail, distance in zip(tails, distances, strict=True)], ranks.shape[:-1])


def sign_test(erratic: Scores, steady: Scores) -> Array:
    """The two-sided p, against the steady variant's median. It is 0 unless the erratic one has the best and worst run.

    Mann-Whitney's test assumes equal spreads, and alone would often give such a pair a verdict by chance.
    """
    from scipy.special import bdtr

    outer, inner = np.split(pooled_ranks(erratic, steady), [np.shape(erratic)[-1]], axis=-1)
    median = np.median(inner, axis=-1, keepdims=True)
    above, below = (outer > median).sum(-1), (outer < median).sum(-1)
    surrounds = (outer.min(-1) < inner.min(-1)) & (outer.max(-1) > inner.max(-1))
    return np.where(surrounds, 2 * bdtr(np.minimum(above, below), above + below, 0.5), 0.0)


@lru_cache(maxsize=4096)
def _tail(ranks: bytes, n: int) -> Array:
    """At index d, the share of all choices of n doubled ranks whose sum lies at least d from the mean."""
    choices = np.zeros((n + 1, 2 * n * len(ranks) + 1))  # By how many ranks are chosen, and their sum.
    choices[0, 0] = 1
    for rank in ranks:
        choices[1:, rank:] += choices[:-1, :-rank]
    by_distance = np.bincount(abs(np.arange(choices.shape[1]) - n * (len(ranks) + 1)), choices[n])
    tail: Array = by_distance[::-1].cumsum()[::-1]
    return tail / float(tail[0])


def _subsets(group: Group) -> Iterator[Group]:
    for size in range(len(group) + 1):
        yield from map(frozenset, itertools.combinations(sorted(group), size))
