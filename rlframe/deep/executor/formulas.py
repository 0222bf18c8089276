"""torch's elementwise operations on float32, as formulas of vectors. Each takes the operation's own arguments."""

import operator

from rlframe.deep.executor.native import functions
from rlframe.deep.executor.native.functions import at_least, at_most, exp, fma, log1p, maximum, minimum, sigmoid, sqrt
from rlframe.deep.executor.native.ir import Value, where
from rlframe.deep.executor.native.kernels import Formula


def _lerp(start: Value, end: Value, weight: Value) -> Value:
    """From the nearer end, so that both are exact."""
    near = abs(weight) < 0.5
    return fma(where(near, weight, weight - 1), end - start, where(near, start, end))


def _huber(x: Value, target: Value, delta: Value) -> Value:
    least = at_most(size := abs(x - target), delta)
    return least * (size - 0.5 * least)


def _sign(x: Value) -> Value:
    return (x > 0).to("float") - (x < 0).to("float")


def _silu_backward(gradient: Value, x: Value) -> Value:
    return gradient * (gate := sigmoid(x)) * (1 + x * (1 - gate))


FORMULAS: dict[str, Formula] = {
    **{name: getattr(functions, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "tanh", "sigmoid")},
    "add": lambda x, y, alpha=None: x + y if alpha is None else fma(y, alpha, x),
    "sub": lambda x, y, alpha=None: x - y if alpha is None else fma(y, -alpha, x),
    "rsub": lambda x, y: y - x,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": operator.abs,
    "sgn": _sign,
    "sign": _sign,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "maximum": maximum,
    "minimum": minimum,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "lerp": _lerp,
    "addcmul": lambda x, y, z, value=1: x + value * y * z,
    "addcdiv": lambda x, y, z, value=1: x + value * y / z,
    "relu": lambda x: at_least(x, 0),
    "silu": lambda x: x / (1 + exp(-x)),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "softplus": lambda x, beta=1, threshold=20: where(x * beta > threshold, x, log1p(exp(x * beta)) / beta),
    "threshold_backward": lambda gradient, y, threshold: where(y <= threshold, 0, gradient),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y,
    "silu_backward": _silu_backward,
    "leaky_relu_backward": lambda gradient, x, slope, of_result: where(x > 0, gradient, gradient * slope),
    "softplus_backward": lambda gradient, x, beta, threshold: where(
        x * beta > threshold, gradient, gradient * sigmoid(x * beta)
    ),
    **{name: getattr(operator, name) for name in ("gt", "ge", "lt", "le")},
    "eq": Value.equals,
    "ne": Value.differs,
}
"""Operands of other types are converted first."""

LOSSES: dict[str, Formula] = {
    "huber_loss": _huber,
    "huber_loss_backward": lambda gradient, x, target, delta: gradient * at_most(at_least(x - target, -delta), delta),
}

LOGIC: dict[str, Formula] = {
    **dict.fromkeys(["logical_and", "bitwise_and"], operator.and_),
    **dict.fromkeys(["logical_or", "bitwise_or"], operator.or_),
    **dict.fromkeys(["logical_not", "bitwise_not"], operator.invert),
}
"""Of truth values."""
