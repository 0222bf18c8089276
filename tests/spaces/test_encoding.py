"""What an agent sees of an observation, and what its action stands for."""

import json

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from rlframe import InputError
from rlframe.deep.normalization import ObservationNormalizer
from rlframe.spaces import Actions, Observations, describe_space, space_from_description

INF = np.inf
FLOATS, SIGNED = [np.float16, np.float32, np.float64], [np.int8, np.int16, np.int32, np.int64]


def seen(space, values, *, running):
    """What a network gets for observations that are filled with each of ``values``."""
    observations = Observations(space, standardized=running)
    obs = observations.encode([np.full(space.shape, value, space.dtype) for value in values])
    normalizer = ObservationNormalizer(observations, running)
    normalizer.update(obs)
    return normalizer(torch.tensor(obs)).flatten(1)[:, 0].tolist()


def stored(codec):
    """Its space and its encoding, as they come out of a file."""
    description, encoding = json.loads(json.dumps([describe_space(codec.space), codec.encoding]))
    return type(codec)(space_from_description(description), encoding=encoding)


@pytest.mark.parametrize(
    "space",
    [Box(0, 255, (2835,), np.uint8), Box(0, 255, (4, 128), np.uint8), Box(-INF, INF, (3, 8, 8)), Box(0, 1, (8, 17))],
    ids=["flat uint8", "stacked RAM", "grid of any numbers", "table"],
)
def test_numbers_that_are_no_pixels_are_not_scaled_but_may_be_standardised(space):
    assert seen(space, [0, 1], running=False) == [0, 1]
    assert seen(space, [0, 1], running=True) == pytest.approx([-1, 1])


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize(
    "space",
    [
        Box(0, 255, (8, 8, 3), np.uint8),
        Box(0, 255, (8, 8), np.uint8),
        Box(0, 255, (2, 3, 8, 8), np.float32),
        Box(0, 255, (8, 8, 3), np.int64),
        Box(0, 1, (8, 8, 3), np.float32),
        Box(-1, 1, (3, 8, 8), np.float64),
        Box(0, 1, (10, 10, 4), bool),
    ],
    ids=str,
)
def test_pixels_of_any_dtype_are_at_most_1_and_never_standardised(space, running):
    assert seen(space, [0, space.high.max()], running=running) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    ("dtype", "offset", "gap"),
    [
        (np.float64, 1.7e9, 10),
        (np.float64, -1e15, 1),
        (np.int64, 2**62, 1),
        (np.int32, 2**30, 1),
        (np.uint32, 2**31, -1),
    ],
)
def test_large_numbers_are_centred_before_the_cast(dtype, offset, gap):
    space = Box(0 if dtype is np.uint32 else -INF, 2**32 - 1 if dtype is np.uint32 else INF, (2,), dtype)
    assert seen(space, [offset, offset + gap], running=True) == pytest.approx([-np.sign(gap), np.sign(gap)])


def test_an_agent_that_does_not_standardise_gets_an_origin_only_from_bounds_that_float32_cannot_resolve():
    space = Box(np.array([1.7e9, 990, 5000, -INF]), np.array([1.7e9 + 100, 1010, 5000, INF]), dtype=np.float64)
    observations = Observations(space)
    assert observations.encode([[1.7e9 + 10, 1000, 5000, 1e6]]).tolist() == [[10, 1000, 5000, 1e6]]
    assert observations.origin.tolist() == [1.7e9, 0, 0, 0]


def test_ordinary_float64_observations_are_only_cast():
    observations, raw = Observations(Box(-INF, INF, (3,), np.float64), standardized=True), [[0.1, -999, 3], [1e6, 0, 1]]
    encoded = observations.encode(raw)
    assert encoded.dtype == np.float32
    assert np.array_equal(encoded, np.float32(raw))


def test_a_stored_encoding_keeps_the_first_origin():
    observations = Observations(Dict(gear=Discrete(2), time=Box(-INF, INF, (2,), np.int64)), standardized=True)
    observations.encode([{"gear": 0, "time": np.array([2**62 + 1, 7])}])
    for codec in observations, stored(observations):
        assert codec.encode([{"time": np.array([2**62 + 4, 8]), "gear": 1}]).tolist() == [[0, 1, 3, 8]]
        assert codec.encode_batch({"time": np.array([[2**62, 8]]), "gear": [1]}).tolist() == [[0, 1, -1, 8]]


@pytest.mark.parametrize("dtype", [*FLOATS, *SIGNED])
@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (10, INF, [10, 10, 12]),
        (0, INF, [0, 0, 2]),
        (-10, INF, [-2, 0, 2]),
        (-INF, -10, [-12, -10, -10]),
        (-INF, INF, [-2, 0, 2]),
    ],
)
def test_without_both_bounds_0_stands_for_the_allowed_value_nearest_to_0(dtype, low, high, expected):
    actions = Actions(Box(low, high, (1,), dtype))
    for codec in actions, stored(actions):
        assert codec.kind == "unbounded"
        assert codec.decode_batch(np.float32([[-2], [0], [2]])).ravel().tolist() == expected


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64, np.uint32, np.uint64])
def test_the_largest_number_of_a_type_is_no_bound(dtype):
    largest = (np.finfo if dtype in FLOATS else np.iinfo)(dtype).max
    actions = Actions(Box(np.full(1, 10, dtype), np.full(1, largest, dtype), dtype=dtype))
    assert actions.decode_batch(np.float32([[0], [2]])).tolist() == [[10], [12]]


@pytest.mark.parametrize(
    "space", [Box(0, 255, (1,), np.uint8), Box(-32768, 32767, (1,), np.int16), Box(0, 1, (1,), bool)]
)
def test_the_whole_range_of_a_small_integer_is_a_pair_of_bounds(space):
    assert np.array_equal(Actions(space).decode_batch(np.float32([[-1], [1]])), [space.low, space.high])


@pytest.mark.parametrize("dtype", [*FLOATS, *SIGNED])
@given(
    st.sampled_from([-INF, -100, 3]),
    st.sampled_from([3, 100, INF]),
    st.floats(width=32, allow_nan=False, allow_infinity=False),
)
def test_any_action_arrives_finite_inside_the_space_and_on_its_own_side(dtype, low, high, value):
    space = Box(low, high, (1,), dtype)
    ready, centre = Actions(space).decode_batch(np.float32([[value], [0]]))
    assert space.contains(ready)
    assert np.isfinite(ready).all()
    assert ready >= centre if value > 0 else ready <= centre


@pytest.mark.parametrize(
    ("codec", "space", "message"),
    [
        (Observations, Box(0, 1, (0,)), r"shape \(0,\), which holds no numbers"),
        (Observations, Dict(), "holds no numbers"),
        (Observations, Discrete(10**9), "at most 10,000,000 one-hot columns.*1,000,000,000"),
        (Observations, Tuple([Box(0, 1), MultiDiscrete([10**9, 2])]), "one-hot columns"),
        (Actions, Box(0, 1, (0,)), r"shape \(0,\), which holds no numbers"),
        (Actions, MultiDiscrete([]), "holds no numbers"),
        (Actions, Discrete(10**9), "at most 10,000,000 actions, but the env has 1,000,000,000"),
        (Actions, MultiDiscrete([10**9, 2]), "at most 10,000,000 actions"),
        (Actions, Box(2**60 + 1, 2**60 + 5, (1,), np.int64), "too close"),
    ],
)
def test_empty_and_enormous_spaces_are_refused(codec, space, message):
    with pytest.raises(InputError, match=message):
        codec(space)


def test_an_empty_part_beside_others_is_no_fault():
    observations = stored(Observations(Dict(flags=MultiBinary(1), nothing=Box(0, 1, (0,), np.float64))))
    assert observations.encode([{"flags": [1], "nothing": []}]).tolist() == [[1]]
