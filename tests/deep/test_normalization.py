import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st

from rlframe.deep.normalization import ObservationNormalizer
from rlframe.spaces import Observations


@given(st.lists(st.integers(1, 9), min_size=2, max_size=6))
def test_boxes_are_standardised_over_all_batches_and_the_other_parts_are_not(sizes):
    space = Dict({"a": Box(-np.inf, np.inf, (2,)), "b": Discrete(2), "c": Box(0, 255, (5, 5), np.uint8)})
    normalizer, rng = ObservationNormalizer(Observations(space), running=True), np.random.default_rng(0)
    obs = np.hstack([rng.normal(1000, [1, 50], (sum(sizes), 2)), [[0, 1] + [51] * 25] * sum(sizes)]).astype(np.float32)
    for part in np.split(obs, np.cumsum(sizes[:-1])):
        normalizer.update(part)
    box, result = obs[:, :2].astype(np.float64), normalizer(torch.tensor(obs))
    np.testing.assert_allclose(result[:, :2], (box - box.mean(0)) / box.std(0), atol=1e-3)
    np.testing.assert_allclose(result[:, 2:], [[0, 1] + [0.2] * 25] * len(obs), rtol=1e-6)
