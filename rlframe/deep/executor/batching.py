"""Two ways to call a compiled function that keep the executor's needs out of an algorithm."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from rlframe.deep.executor.executor import Executor
from rlframe.interfaces.records import Array

MAX_CHUNK = 2**21
"""The most numbers of the first argument, usually observations, that go through a network at once."""
MAX_CPU_ROWS = 1024
"""More at once are no faster on a CPU, but take more memory and make each audit longer."""


def on_batches(
    executor: Executor, name: str, function: Callable[..., Any], record: Any, *, eager: bool = False
) -> Callable[..., Any]:
    """Compile ``function(batch, *tensors, **flags)``, whose batch is a named tuple that ends in ``extras``."""
    size = len(record._fields) - 1

    def on_tensors(*tensors: Tensor, extras: tuple[str, ...] = (), **flags: Any) -> Any:
        batch = record(*tensors[:size], dict(zip(extras, tensors[size:], strict=False)))
        return function(batch, *tensors[size + len(extras) :], **flags)

    compiled = executor.compile(name, on_tensors, eager=eager)

    def on_arrays(batch: tuple[Any, ...], *arrays: Array, **flags: Any) -> Any:
        if extras := batch[size]:
            return compiled(*batch[:size], *extras.values(), *arrays, extras=tuple(extras), **flags)
        return compiled(*batch[:size], *arrays, **flags)

    return on_arrays


def by_rows(executor: Executor, name: str, function: Callable[..., Any], usual: Sequence[int]) -> Callable[..., Any]:
    """Compile a function that treats each row of its arguments alone, for any number of rows.

    They are padded or cut into chunks of the ``usual`` sizes, so that few recordings and little memory serve.
    """
    compiled, sizes = executor.compile(name, function), sorted(usual)
    if executor.device.type == "cpu":
        sizes = [math.ceil(size / math.ceil(size / MAX_CPU_ROWS)) for size in sizes]

    def on_arrays(*arrays: Any) -> Any:
        count = len(arrays[0])
        size = count if count in sizes else max((size for size in sizes if size < 2 * count), default=sizes[0])
        size = min(size, max(MAX_CHUNK * count // max(arrays[0].size, 1), 1))
        if size == count:
            return compiled(*arrays)
        parts = [
            compiled(*(x if x is None else _chunk(x, start, size) for x in arrays)) for start in range(0, count, size)
        ]
        if isinstance(parts[0], dict):
            return {key: np.concatenate([part[key] for part in parts])[:count] for key in parts[0]}
        return np.concatenate(parts)[:count]

    return on_arrays


def _chunk(x: Array, start: int, size: int) -> Array:
    """The last row is repeated as far as needed."""
    return x[start : start + size] if start + size <= len(x) else x.take(np.arange(start, start + size), 0, mode="clip")
