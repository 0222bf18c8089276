import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, rankdata

from rlframe.study.results import Sweep, SweepRun, Variant
from rlframe.study.significance import LEVEL, Family, mann_whitney
from rlframe.study.sweep_folder import PlannedVariant
from simulated_scores import ERRATIC_AND_STEADY, NULLS, false_alarms, normal, power, two_peaks, verdicts

scores = st.lists(st.integers(-2, 2), min_size=1, max_size=6)


@settings(max_examples=40)
@given(scores, scores)
def test_p_is_the_share_of_all_divisions_that_are_as_extreme(one, other):
    ranks = rankdata(one + other) - (len(one + other) + 1) / 2
    distances = np.abs([sum(chosen) for chosen in itertools.combinations(ranks, len(one))])
    assert mann_whitney(one, other) == pytest.approx(np.mean(distances >= distances[0]))


@pytest.mark.parametrize(("seeds", "method"), [(30, "exact"), (31, "asymptotic")])
def test_many_scores_give_scipys_p(seeds, method):
    one, other = np.random.default_rng(0).normal([[0], [0.6]], size=(2, seeds))
    assert mann_whitney(one, other) == pytest.approx(mannwhitneyu(one, other, method=method).pvalue)
    assert mann_whitney([500.0] * seeds, [500.0] * seeds) == 1


def test_rounding_is_no_difference():
    assert mann_whitney([0.1 + 0.2] * 10, [0.3] * 10) == 1


@pytest.mark.parametrize("spread", [0, 5])
@pytest.mark.parametrize("good", [1, 2, 3, 4])
def test_five_variants_of_five_seeds_at_500_or_10_get_every_verdict(good, spread):
    shapes = [normal(500, spread)] * good + [normal(10, spread)] * (5 - good)
    pairs = itertools.product(range(good), range(good, 5))
    assert np.all(np.array(list(verdicts(shapes, 5, 20, pairs))) == 1)


@pytest.mark.parametrize(("variants", "families"), [(2, 2), (6, 2), (7, 2), (3, 20), (100, 2)])
def test_the_seeds_needed_are_the_fewest_that_give_a_verdict(variants, families):
    def p_value(seeds):
        family = Family([np.arange(seeds) + 100 * (index == 0) for index in range(variants)], families)
        return family.p_value(0, 1, range(variants))

    needed = Family([[]] * variants, families).seeds_needed
    assert p_value(needed) < LEVEL <= p_value(needed - 1)


def test_a_pair_without_overlap_among_erratic_variants_is_told_how_many_seeds_it_takes():
    def variant(name, scores):
        seeds = list(range(len(scores)))
        same = {"env": "env", "agent": "agent", "steps": 1, "episodes": 1, "threshold": None}
        plan = PlannedVariant(overrides={"name": name}, folder=name, seeds=seeds, **same)
        return Variant(plan, [SweepRun(Path("none"), seed, plan, scores[seed]) for seed in seeds])

    def verdict(seeds):
        erratic = [variant(name, [600, 0, 600, 0, 600, 0, 600][:seeds]) for name in "CDE"]
        pair = [variant("A", [500] * seeds), variant("B", [10] * seeds)]
        return Sweep(Path(), pair + erratic).compare(*pair).verdict

    assert verdict(5) == verdict(6) == "no overlap, but too few seeds to be sure: it takes 7"
    assert verdict(7).endswith("A is better")


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("case", [name for name in NULLS if "5 equal" in name or "2 equal" in name])
def test_at_most_one_sweep_in_twenty_has_a_false_verdict(case, seeds):
    trials = 600
    assert false_alarms(NULLS[case], seeds, trials) <= LEVEL + 2 * np.sqrt(LEVEL * (1 - LEVEL) / trials)


@pytest.mark.parametrize("seeds", [8, 12, 20])
def test_an_erratic_variant_does_not_beat_a_steady_one_by_chance(seeds):
    assert false_alarms(ERRATIC_AND_STEADY["1 variant that solves 50%, and 1 between its peaks"], seeds, 2000) <= LEVEL


def test_large_differences_are_found():
    assert power([normal(3), normal(0)], 5, 500) > 0.8
    assert power([normal(2)] + [normal(0)] * 4, 10, 500) > 0.8
    assert power([two_peaks(0.9), two_peaks(0)], 10, 500) > 0.9
