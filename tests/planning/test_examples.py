import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rlframe.planning import Examples


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.lists(st.integers(1, 9), max_size=5))
def test_the_newest_rows_are_kept_and_a_restored_copy_goes_on_alike(capacity, sizes):
    examples, copy, total = Examples(capacity), Examples(capacity), 0
    for size in sizes:
        copy.load_state_dict(examples.state_dict())
        for each in examples, copy:
            each.add(number=np.arange(total, total + size))
        total += size
        assert sorted(examples[:]["number"]) == list(range(total))[-capacity:]
        assert copy[:]["number"].tolist() == examples[:]["number"].tolist()
