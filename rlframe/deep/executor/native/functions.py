"""Elementary functions of float32 vectors, right to a few units in the last place, and with NaN and ±∞ as in torch."""

import math
from typing import Any

from rlframe.deep.executor.native.ir import Value, where

_LN2_HIGH = round(math.log(2) * 2**12) / 2**12
"""Short enough that its product with any exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23 + 127
"""A sum with this is rounded to an integer, and has that plus the bias of an exponent in its last bits."""
_ROOT_HALF = 0x3F3504F3
"""The bits of √½."""


def fma(x: Value, y: Any, z: Any) -> Value:
    """xy + z, in one instruction where the processor has it."""
    return x.intrinsic("fmuladd", y, z)


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def at_least(x: Value, low: Any) -> Value:
    """NaN stays, but a bound that is NaN is ignored."""
    return where(x < low, low, x)


def at_most(x: Value, high: Any) -> Value:
    return where(x > high, high, x)


def maximum(x: Value, y: Value) -> Value:
    return where(y.differs(y), y, at_least(x, y))


def minimum(x: Value, y: Value) -> Value:
    return where(y.differs(y), y, at_most(x, y))


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """The constant term comes first."""
    total = x.alike(coefficients[-1])[1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Value) -> tuple[Value, Value]:
    """For x = n log 2 + r with |r| ≤ ½ log 2: an integer that ends in the bits of n + 127, and eʳ − 1 by its series."""
    rounded = fma(x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    return rounded.bits_as("i32"), fma(r * r, _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)]), r)


def _power_of_two(exponent: Value) -> Value:
    return (exponent << 23).bits_as("float")


def exp(x: Value) -> Value:
    exponent, rest = _reduced(at_most(at_least(x, -104), 89))
    half = (exponent + 127) >> 1  # Near either end of the range, 2ⁿ is no float, but its two factors are.
    return (rest + 1) * _power_of_two(half) * _power_of_two(exponent + 127 - half)


def expm1(x: Value) -> Value:
    exponent, rest = _reduced(x)
    scale = _power_of_two(exponent)
    return where(abs(x) < 20, fma(scale, rest, scale - 1), exp(x) - 1)


def tanh(x: Value) -> Value:
    """By the addition formula for x = a + r, where e²ᵃ is a power of two and |r| ≤ ¼ log 2.

    There tanh r = r(15 + r²) / (15 + 6r²), Padé's approximant, is right to float32's last place.
    """
    x = at_most(at_least(x, -10), 10)
    rounded = fma(x, 2 / math.log(2), _ROUNDER)
    r, power = fma(rounded - _ROUNDER, -math.log(2) / 2, x), _power_of_two(rounded.bits_as("i32"))
    square, less, more = r * r, power - 1, power + 1
    odd, even = r * (square + 15), fma(square, 6, 15)
    return fma(less, even, more * odd) / fma(more, even, less * odd)


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def log(x: Value) -> Value:
    """For x = 2ⁿm with √½ ≤ m < √2, log m = 2 artanh((m − 1)/(m + 1)), by its series."""
    denormal = x < 2.0**-126
    bits = where(denormal, x * 2.0**23, x).bits_as("i32")
    exponent = (bits - _ROOT_HALF) >> 23
    m = (bits - (exponent << 23)).bits_as("float")
    n, s = where(denormal, exponent - 23, exponent).to("float"), (m - 1) / (m + 1)
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, s * _polynomial(s * s, [2 / k for k in range(1, 11, 2)])))
    return where(x.equals(0), -math.inf, where(x < 0, math.nan, where(x < math.inf, result, x)))


def log1p(x: Value) -> Value:
    """The second term makes up for the rounding of 1 + x."""
    u = 1 + x
    return log(u) + where((u > 0) & (u < 4), (x - (u - 1)) / u, 0)
