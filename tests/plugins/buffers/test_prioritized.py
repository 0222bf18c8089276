import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaying import made, step
from rlframe_plugins.buffers.prioritized import SumTree


def with_errors(errors, **options):
    buffer = made("buffer", {"name": "prioritized", "alpha": 1, "beta": 1, "min_error": 1e-12} | options)
    for time in range(len(errors)):
        buffer.add(step(time))
    buffer.prioritize(np.arange(len(errors)), np.float32(errors))
    return buffer


def shares_and_weights(buffer):
    sample = buffer.sample(4000, 1)
    counts = np.bincount(sample.slot)
    return counts / 4000, np.bincount(sample.slot, sample.weight) / counts


@pytest.mark.parametrize(
    ("errors", "options", "shares", "weights"),
    [
        ([1, 3], {}, [0.25, 0.75], [1, 1 / 3]),
        ([-1, -9], {"alpha": 0.5, "beta": 0.5}, [0.25, 0.75], [1, 3**-0.5]),
        ([1, 3], {"alpha": 0}, [0.5, 0.5], [1, 1]),
        ([0, 2], {"min_error": 1}, [0.25, 0.75], [1, 1 / 3]),
        ([1, 3], {"beta": {"start": 0, "end": 1, "steps": 8}}, [0.25, 0.75], [1, 3**-0.25]),
    ],
)
def test_draws_and_weights_follow_from_the_errors(errors, options, shares, weights):
    np.testing.assert_allclose(shares_and_weights(with_errors(errors, **options)), [shares, weights], atol=5e-4)


def test_a_new_transition_takes_the_highest_priority_so_far_and_not_that_of_its_slot():
    buffer = with_errors([1, 6], capacity=2)
    buffer.prioritize(np.array([1]), np.array([2.0]))
    buffer.add(step(2))
    assert shares_and_weights(buffer)[0] == pytest.approx([0.75, 0.25], abs=5e-4)


def test_errors_of_another_shape_are_refused():
    with pytest.raises(ValueError, match=r"\[2\], not \[2, 1\]"):
        with_errors([[1], [3]])


def test_an_error_that_is_nan_leads_to_no_empty_slot():
    assert with_errors([1, np.nan, 1]).sample(10, 1).slot.max() <= 2


def test_a_draw_at_the_very_top_finds_no_empty_slot():
    tree = SumTree(5)
    tree.set(np.arange(3), np.array([0.1, 0.2, 0.3]))
    assert tree.find(np.array([0, 1, 1 + 1e-9])).tolist() == [0, 2, 2]


@given(st.integers(1, 700), st.lists(st.tuples(st.integers(0), st.integers(0, 9)), max_size=40), st.floats(0, 0.999))
def test_the_tree_agrees_with_a_running_sum(size, writes, share):
    tree, plain = SumTree(size), np.zeros(size)
    for slot, value in [*writes, (size // 2, 1)]:
        tree.set(np.array([slot % size]), np.array([float(value)]))
        plain[slot % size] = value
    assert tree.find(np.array([share]))[0] == np.searchsorted(plain.cumsum(), share * plain.sum(), side="right")
