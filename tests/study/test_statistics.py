import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlframe.study.statistics import band, censored_median, chance_to_beat, interquartile_mean, p_value

scores = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=9)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([1e9, 3, 4, -1e9, 5, 6, 0, 7]).value == 4.5


@settings(max_examples=25)
@given(scores)
def test_an_interval_is_finite_and_within_the_scores(values):
    value, low, high = interquartile_mean(values)
    assert min(values) <= low <= value <= high <= max(values)


@pytest.mark.parametrize("values", [[500.0], [500.0] * 2, [500.0] * 10])
def test_identical_scores_have_an_interval_of_no_width(values):
    assert interquartile_mean(values) == (500, 500, 500)
    assert chance_to_beat(values, values) == (0.5, 0.5, 0.5)
    assert p_value(values, values) == 1


def test_the_interval_is_that_of_all_possible_resamples():
    values = [0.0, 1, 3, 7, 15]
    every = np.sort(list(itertools.product(values, repeat=5)))[:, 1:4].mean(axis=1)
    _, low, high = interquartile_mean(values)
    assert np.quantile(every, 0.015) <= low <= np.quantile(every, 0.035)
    assert np.quantile(every, 0.965) <= high <= np.quantile(every, 0.985)


@settings(max_examples=25)
@given(scores, scores)
def test_the_chance_to_beat_counts_pairs_and_ties_half(one, other):
    wins = np.mean([(a > b) + (a == b) / 2 for a in one for b in other])
    value, low, high = chance_to_beat(one, other)
    assert value == pytest.approx(wins)
    assert 0 <= low <= high <= 1


def test_five_scores_above_five_others_are_two_orders_in_252():
    assert p_value([6, 7, 8, 9, 10], [1, 2, 3, 4, 5]) == pytest.approx(2 / 252)


@pytest.mark.parametrize(
    ("values", "median"), [([3, 1, 2], 2), ([1, None, 9], 9), ([1, None, None], None), ([1, None], 1), ([], None)]
)
def test_runs_that_never_arrive_count_as_the_slowest(values, median):
    assert censored_median(values) == median


@settings(max_examples=15)
@given(scores)
def test_a_point_of_a_band_is_the_estimate_from_its_scores(values):
    curve = band([(np.ones(1), np.array([value])) for value in values], points=9)
    assert np.ravel(curve.y) == pytest.approx(interquartile_mean(values))


def test_a_band_interpolates_and_never_extends_a_run():
    curve = band([(np.array([0.0, 4]), np.array([0.0, 4])), (np.array([1.0, 2]), np.array([11.0, 12]))], points=9)
    assert curve.x.tolist() == [0, 1, 2, 4]
    assert curve.y.value.tolist() == [0, 6, 7, 4]
    assert (curve.y.low.tolist(), curve.y.high.tolist()) == ([0, 1, 2, 4], [0, 11, 12, 4])
