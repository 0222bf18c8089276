from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rlframe.kernels import in_blocks


def test_blocks_return_in_order_also_when_several_threads_ask():
    def sums(scale):
        return in_blocks(lambda first, end, x: x[first:end].sum(), [0, 2, 2, 5, 6], scale * np.arange(6))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sums, range(20))) == [[scale, 0, 9 * scale, 5 * scale] for scale in range(20)]


def test_an_error_in_a_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_blocks(lambda first, end: 1 / (end - first), [0, 1, 1, 2])
