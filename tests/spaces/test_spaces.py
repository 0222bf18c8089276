import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st

from rlframe import InputError
from rlframe.spaces import Actions, Observations, describe_space, space_from_description

MIXED = Dict(a=Discrete(3, start=-1), b=Tuple([Box(-1, 1, (1, 2)), MultiBinary(2)]), c=MultiDiscrete([2, 2]))


def test_asymmetric_bounds():
    actions = Actions(Box(np.float32([0, 10]), np.float32([1, 20])))
    decoded = actions.decode(np.float32([[0, 0], [-1, -1], [1, 1], [5, -5]]))
    assert np.array_equal(decoded, [[0.5, 15], [0, 10], [1, 20], [1, 10]])


def test_a_coordinate_without_both_bounds_keeps_its_units():
    actions = Actions(Box(np.float32([0, -np.inf, 0]), np.float32([np.inf, np.inf, 4])))
    assert actions.kind == "unbounded"
    assert np.array_equal(actions.decode(np.float32([[-3, 7, 0], [3, -7, 9]])), [[0, 7, 2], [3, -7, 4]])


def test_starts_are_removed_and_restored():
    assert Actions(Discrete(3, start=-1)).decode(np.arange(3)) == [-1, 0, 1]
    assert Observations(Discrete(3, start=-1), "index").encode([-1, 1]).tolist() == [0, 2]
    assert Observations(Discrete(3, start=-1)).encode([-1]).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    "space",
    [
        Discrete(4, start=3),
        MultiDiscrete([[2, 3], [4, 1]], start=[[1, -1], [0, 5]]),
        MultiBinary((2, 2)),
        Box(0.1, 0.3, (2, 2)),
        Box(-3, 3, (2,), np.int32),
        Box(0, 1, (1,), np.float64),
    ],
    ids=str,
)
@pytest.mark.parametrize("supported", [("discrete", "bounded"), ("discrete", "multi_discrete", "bounded")])
def test_every_action_is_in_the_space(space, supported):
    actions = Actions(space, supported)
    chosen = actions.random(np.random.default_rng(0), 200)
    for action in actions.decode(2 * chosen if actions.continuous else chosen):
        assert space.contains(action)


def test_combinations_cover_the_space_once():
    actions = Actions(MultiDiscrete([2, 3]), ["discrete"])
    assert len({tuple(action) for action in actions.decode(np.arange(actions.n))}) == actions.n == 6


def test_random_actions_obey_a_mask():
    mask = np.tile([False, True, False, True], (100, 1))
    assert set(Actions(Discrete(4)).random(np.random.default_rng(0), 100, mask)) == {1, 3}


def test_parts_lie_side_by_side():
    one = {"a": 1, "b": (np.float32([[0.5, -0.5]]), np.int8([1, 0])), "c": np.array([0, 1])}
    assert Observations(MIXED).encode([one]).tolist() == [[0, 0, 1, 0.5, -0.5, 1, 0, 1, 0, 0, 1]]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_indices_number_the_states_in_order(counts):
    observations = Observations(Tuple([Discrete(n, start=-2) for n in counts]), "index")
    every = [tuple(np.subtract(state, 2)) for state in np.ndindex(*counts)]
    assert observations.encode(every).tolist() == list(range(observations.states))


def test_images_stay_bytes():
    assert Observations(Box(0, 255, (2, 2), np.uint8)).encode([np.ones((2, 2))]).dtype == np.uint8


@pytest.mark.parametrize(
    ("space", "form", "value"),
    [
        (Discrete(3), "index", 3),
        (Discrete(3), "index", -1),
        (Discrete(3), "index", 1.5),
        (MultiBinary(2), "array", [0.5, 1]),
        (MIXED["c"], "array", [0, 2]),
        (Box(0, 1, (2,)), "array", [1]),
    ],
)
def test_an_observation_that_does_not_fit_is_an_error(space, form, value):
    with pytest.raises(ValueError, match=r"outside|shape"):
        Observations(space, form).encode([value])
    with pytest.raises(ValueError, match=r"outside|shape"):
        Observations(space, form).encode([value])


def test_unsupported_spaces_are_refused():
    with pytest.raises(InputError, match="cannot observe"):
        Observations(Dict(a=Text(3)))
    with pytest.raises(InputError, match="cannot act"):
        Actions(MIXED)


def test_a_description_gives_the_space_again():
    assert space_from_description(describe_space(MIXED)) == MIXED


@pytest.mark.parametrize("inside_a_dict", [False, True])
@pytest.mark.parametrize("value", [0.5, 256, -1, np.nan])
def test_what_is_no_byte_is_refused_in_a_space_of_bytes(inside_a_dict, value):
    image = Box(0, 255, (2,), np.uint8)
    observations = Observations(Dict(image=image, speed=Box(0, 1)) if inside_a_dict else image)

    def encoded(pixels):
        return observations.encode([{"image": pixels, "speed": [0.5]} if inside_a_dict else pixels])

    assert encoded([7.0, 255.0])[0, :2].tolist() == [7, 255]
    with pytest.raises(ValueError, match=f"holds {value}, but .* has the dtype uint8"):
        encoded([7, value])
