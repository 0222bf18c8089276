import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rlframe
from classical import learner
from rlframe.spaces import Observations

SQUARE = Box(0, 1, (2,), np.float64)


def features_of(space, features):
    return learner("linear_sarsa", space, features=features).features


@given(a=st.integers(0, 63), b=st.integers(0, 63))
def test_two_points_share_one_tile_fewer_for_each_offset_between_them(a, b):
    rows = features_of(Box(-2, 6, (1,)), "tiles")(np.array([[a + 0.5], [b + 0.5]]) / 8 - 2).row
    assert (rows[0] == rows[1]).sum() == max(0, 8 - abs(a - b))


@given(points=st.lists(st.lists(st.floats(-9, 9), min_size=6, max_size=6), min_size=1, max_size=4))
def test_each_tiling_has_one_tile_of_its_own_for_any_point_hashed_or_not(points):
    for size in 1024, 10**6:
        tiles = {"name": "tiles", "tiles": 3, "max_size": size}
        features = features_of(Box(np.float32([0, 0, 0, -np.inf, 0, 1]), np.float32([1] * 4 + [np.inf, 1])), tiles)
        assert (features(np.array(points)).row // (features.size // 8) == np.arange(8)).all()


def test_hashed_tiles_spread_evenly():
    features = features_of(Box(0, 1, (8,)), {"name": "tiles", "tilings": 1, "max_size": 1024})
    counts = np.bincount(features(np.random.default_rng(0).random((102_400, 8))).row[:, 0], minlength=1024)
    assert counts.std() == pytest.approx(10, rel=0.15)


def test_fourier_features_are_cosines_with_smaller_steps_for_higher_frequencies():
    x = features_of(SQUARE, {"name": "fourier", "order": 1})(np.array([[1 / 3, 1.0]])).value
    assert_allclose(x, [[1, -1, 0.5, -0.5 / 2**0.25]])
    assert features_of(SQUARE, {"name": "fourier", "order": 3, "coupled": False}).size == 7


@pytest.mark.parametrize("features", ["one_hot", "tiles", "fourier", {"name": "matrix", "rows": [[1, 2], [2, 1]] * 3}])
def test_the_initial_value_holds_in_every_state(features):
    agent = learner("prediction", MultiDiscrete([2, 3], start=[-1, 4]), features=features, initial_value=7)
    assert_allclose(agent.value(np.arange(6)), 7)


def test_given_bounds_replace_the_envs():
    fourier = {"name": "fourier", "order": 1, "low": [0], "high": [4]}
    assert_allclose(features_of(Box(-np.inf, np.inf), fourier)(np.array([[2.0], [9]])).value[:, 1], [0, -1], atol=1e-9)


def test_a_finite_space_is_encoded_alike_from_its_values_and_from_their_index():
    for space in Tuple([Discrete(3, start=-1), Discrete(4)]), Dict(a=MultiDiscrete([[2, 3]]), b=Discrete(2, start=5)):
        space.seed(0)
        seen, as_array = [space.sample() for _ in range(9)], Observations(space)
        assert np.array_equal(as_array.encode_index(Observations(space, "either").encode(seen)), as_array.encode(seen))


@pytest.mark.parametrize(
    ("space", "features", "message"),
    [
        (SQUARE, "one_hot", "agent.features: one_hot needs finite observations"),
        (SQUARE, "tile", "did you mean 'tiles'"),
        (SQUARE, {"tilings": 4}, "should name the feature"),
        (SQUARE, {"name": "tiles", "tilings": 0}, "features.tilings: should be greater"),
        (SQUARE, {"name": "tiles", "low": [0]}, "agent.features.low: should have 2 numbers"),
        (SQUARE, {"name": "tiles", "low": [0, 3]}, "not in coordinate 1"),
        (Box(0, 1, (500,)), "fourier", "coupled=false"),
        (3, {"name": "matrix", "rows": [[1], [2]]}, "has 2 rows, but the env has 3 states"),
    ],
)
def test_features_that_do_not_fit_are_refused(space, features, message):
    with pytest.raises(rlframe.InputError, match=message):
        features_of(space, features)
