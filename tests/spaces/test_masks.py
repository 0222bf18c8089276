import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from rlframe.spaces import Actions

PAIR = MultiDiscrete([2, 3])


def objects(*items):
    """As a vector env batches infos that are no arrays."""
    array = np.empty(len(items), object)
    array[:] = items
    return array


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (Discrete(3), np.int8([1, 0, 1]), [1, 0, 1]),
        (Discrete(3), [1.0, 0.0, 1.0], [1, 0, 1]),
        (Discrete(1), [True], [1]),
        (PAIR, [1, 0, 1, 0, 0], [1, 0, 1, 0, 0]),
        (PAIR, (np.int8([1, 0]), np.int8([0, 1, 1])), [1, 0, 0, 1, 1]),
        (MultiDiscrete([2, 2]), (np.int8([1, 0]), np.int8([0, 1])), [1, 0, 0, 1]),
        (MultiDiscrete([[1, 2], [2, 1]]), (([1], [0, 1]), ([1, 0], [1])), [1, 0, 1, 1, 0, 1]),
        (MultiBinary(2), [1, 1, 0, 1], [1, 1, 0, 1]),
    ],
)
def test_every_way_to_write_a_mask_gives_the_coordinates_side_by_side(space, mask, expected):
    for batch in [mask, mask], objects(mask, mask):
        encoded = Actions(space).encode_mask(batch)
        assert encoded.dtype == bool
        assert encoded.tolist() == [expected] * 2


def test_an_encoded_mask_shares_no_memory_with_the_envs():
    batch = np.ones((2, 3), bool)
    assert not np.shares_memory(Actions(Discrete(3)).encode_mask(batch), batch)


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (Discrete(3), [1, 0], r"has the shape \(2,\), but Discrete\(3\) needs the shape \(3,\)"),
        (Discrete(3), None, r"has the shape \(\)"),
        (PAIR, [1] * 6, r"has the shape \(6,\).*\(5,\).*lengths \[2, 3\]"),
        (PAIR, ([1, 1, 1], [1, 1]), r"has arrays of the lengths \[3, 2\]"),
        (MultiBinary(2), [2, 0], r"has the shape \(2,\).*\(4,\)"),
        (Discrete(2), [0, -np.inf], "should hold 1 for allowed"),
        (Box(0, 1), [1], "needs discrete actions"),
    ],
)
def test_what_is_no_mask_of_the_space_is_refused(space, mask, message):
    with pytest.raises(ValueError, match=f"action_mask {message}"):
        Actions(space).encode_mask([mask])


@pytest.mark.parametrize("supported", [["discrete"], ["multi_discrete"]])
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=3), min_size=1, max_size=3))
def test_random_actions_are_all_the_allowed_ones_and_no_others(supported, masks):
    actions = Actions(MultiDiscrete(list(map(len, masks)), start=[1] * len(masks)), supported)
    allowed = {
        tuple(np.add(values, 1)) for values in np.ndindex(*map(len, masks)) if all(map(list.__getitem__, masks, values))
    }
    mask = actions.encode_mask([masks]).repeat(500, 0)
    assert actions.allows_any(mask).tolist() == [bool(allowed)] * 500
    if allowed:
        assert set(map(tuple, actions.decode(actions.random(np.random.default_rng(0), 500, mask)))) == allowed
