"""Passes over memory that torch and NumPy make slowly, or in several calls, as compiled loops.

Each changes its first argument in place: a loop whose output might overlap an input is not vectorised.
"""

import numpy as np

from rlframe.interfaces.records import Array
from rlframe.kernels import kernel


@kernel
def add_bias(x: Array, bias: Array, floor: np.float32) -> None:
    """x ← max(x + bias, floor), for x [B,N]. NaN stays NaN."""
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            value = x[row, column] + bias[column]
            x[row, column] = floor if value < floor else value


@kernel
def outer(out: Array, x: Array, y: Array) -> None:
    for row in range(len(x)):
        value = x[row]
        for column in range(len(y)):
            out[row, column] = value * y[column]


@kernel
def through_threshold(gradient: Array, y: Array, threshold: np.float32) -> None:
    for index in range(len(gradient)):
        value = gradient[index]
        gradient[index] = np.float32(0) if y[index] <= threshold else value


@kernel
def through_tanh(gradient: Array, y: Array) -> None:
    for index in range(len(gradient)):
        gradient[index] *= np.float32(1) - y[index] * y[index]


@kernel
def interpolate(x: Array, end: Array, weight: np.float32) -> None:
    for index in range(len(x)):
        x[index] += weight * (end[index] - x[index])


@kernel
def std(out: Array, x: Array) -> None:
    mean = squares = 0.0
    for value in x:
        mean += value / len(x)
    for value in x:
        squares += (value - mean) ** 2
    out[0] = np.sqrt(squares / (len(x) - 1))


@kernel
def adam(
    x: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    count: Array,
    lr: Array,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    """``count`` and ``lr`` hold one number each."""
    rate = np.float32(lr[0] / (1 - beta1 ** np.float64(count[0])))
    unbias = np.float32((1 - beta2 ** np.float64(count[0])) ** -0.5)
    new1, new2, old2, floor = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(beta2), np.float32(eps)
    for index in range(len(x)):
        slope = gradient[index]
        first = mean[index] + new1 * (slope - mean[index])
        second = old2 * square[index] + new2 * slope * slope
        mean[index], square[index] = first, second
        x[index] -= np.divide(rate * first, np.sqrt(second) * unbias + floor)  # `/` would test for 0 at each step.
