import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from rlframe.study.statistics import area_under_curve, band, censored_median, chance_to_beat, interquartile_mean
from simulated_scores import SHAPES, chance_coverage, iqm_coverage, normal, two_peaks

scores = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=14)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([1e9, 3, 4, -1e9, 5, 6, 0, 7]).value == 4.5


@settings(max_examples=25)
@given(st.lists(st.floats(-1e6, 1e6), min_size=10, max_size=40))
def test_an_interval_holds_its_estimate_and_lies_within_the_scores(values):
    value, low, high = interquartile_mean(values)
    assert min(values) <= low <= value + 1e-6
    assert value - 1e-6 <= high <= max(values)


@pytest.mark.parametrize("seeds", [1, 3, 5, 9])
def test_under_ten_seeds_there_is_no_interval(seeds):
    assert interquartile_mean([0.1] * seeds) == (0.1, None, None)
    assert chance_to_beat([500.0] * seeds, [500.0] * 20) == (0.5, None, None)


def test_for_scores_of_two_values_the_intervals_are_clopper_and_pearsons():
    solved, share = [1.0] * 20 + [0.0] * 18, np.array(binomtest(20, 38).proportion_ci())
    assert interquartile_mean(solved)[1:] == pytest.approx(2 * (share - 0.25))
    assert chance_to_beat(solved, [0.5] * 50)[1:] == pytest.approx(share)


@pytest.mark.parametrize("seeds", [10, 11, 13, 20, 50])
def test_intervals_cover_the_truth(seeds):
    for shape in *SHAPES.values(), two_peaks(0.26), two_peaks(0.7, spread=0), lambda u: np.exp(normal(0, 2)(u)):
        assert iqm_coverage(shape, seeds, 4000) >= 0.93
        assert chance_coverage(shape, normal(250), seeds, 1000) >= 0.93
        assert chance_coverage(shape, shape, seeds, 1000) >= 0.93


@pytest.mark.parametrize("seeds", range(10, 21))
def test_the_exact_coverage_for_scores_of_two_values_is_at_least_93_percent(seeds):
    failures = np.arange(seeds + 1)
    _, low, high = interquartile_mean(np.arange(seeds) >= failures[:, None])
    for failing in np.linspace(0.2501, 0.7499, 500):
        truth = 2 * (0.75 - failing)
        assert binom.pmf(failures, seeds, failing)[(low <= truth) & (truth <= high)].sum() >= 0.93


def test_the_interval_narrows_with_more_seeds():
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=1000))
    assert 0.1 < high - low < 0.2


@settings(max_examples=25)
@given(scores, scores)
def test_the_chance_to_beat_counts_pairs_and_ties_half(one, other):
    wins = np.mean([(a > b) + (a == b) / 2 for a in one for b in other])
    assert chance_to_beat(one, other).value == pytest.approx(wins)


@pytest.mark.parametrize(
    ("steps", "returns", "area"),
    [
        ([100, 200, 250], [10, 20, 70], 26),
        ([128, 256], [10, 20], 16),  # 128 envs overshoot, and skip the evaluation at step 200.
        ([100], [10], 10),  # A run that stopped at its target.
    ],
)
def test_the_area_is_the_mean_return_over_the_budget(steps, returns, area):
    assert area_under_curve(np.array(steps), np.array(returns), budget=250, every=100) == pytest.approx(area)


@pytest.mark.parametrize(
    ("values", "median"), [([3, 1, 2], 2), ([1, None, 9], 9), ([1, None, None], None), ([1, None], 1), ([], None)]
)
def test_runs_that_never_arrive_count_as_the_slowest(values, median):
    assert censored_median(values) == median


@settings(max_examples=15)
@given(scores)
def test_a_point_of_a_band_is_the_estimate_from_its_scores(values):
    curve = band([(np.ones(1), np.array([value])) for value in values], points=9)
    assert np.ravel(curve.y) == pytest.approx(np.array(interquartile_mean(values), float), nan_ok=True)


def test_a_band_interpolates_and_never_extends_a_run():
    curve = band([(np.array([0.0, 4]), np.array([0.0, 4])), (np.array([1.0, 2]), np.array([11.0, 12]))], points=9)
    assert curve.x.tolist() == [0, 1, 2, 4]
    assert curve.y.value.tolist() == [0, 6, 7, 4]


def test_a_band_ends_where_fewer_than_ten_runs_go_on():
    curve = band([(np.arange(1 + (run > 0)), np.full(1 + (run > 0), run)) for run in range(10)], points=9)
    assert np.isfinite(curve.y.low).tolist() == np.isfinite(curve.y.high).tolist() == [True, False]
