"""Random numbers for kernels. A stream is an array of one uint64, so it is saved like any other array.

Handing a NumPy generator to a kernel takes longer than a whole step of most envs.
"""

import math

import numpy as np

from rlframe.arrays import Array
from rlframe.kernels import kernel


def streams(rng: np.random.Generator, count: int) -> Array:
    """``count`` new streams, [count,1]."""
    return rng.bit_generator.random_raw((count, 1))


@kernel
def uniform(rng: Array, low: float = 0.0, high: float = 1.0) -> float:
    """From [low, high), by SplitMix64."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + (high - low) * (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53)


@kernel
def integer(rng: Array, count: int) -> int:
    """One of 0 to count − 1."""
    return int(uniform(rng) * count)


@kernel
def normal(rng: Array) -> float:
    """Standard normal, by the Box-Muller transform."""
    return math.sqrt(-2 * math.log(1 - uniform(rng))) * math.cos(2 * math.pi * uniform(rng))
