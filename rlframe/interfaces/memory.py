"""What a plugin says it will take of memory, so that a run that cannot fit is refused before anything is built."""

from collections.abc import Iterable
from typing import NamedTuple

from rlframe import machine
from rlframe.errors import InputError
from rlframe.interfaces.context import Context
from rlframe.interfaces.network import NetworkShape, NetworkSpec

FLOAT = 4
LARGE = 2**28
"""The bytes from which it is worth importing torch to ask where they will be held."""


class MemoryNeed(NamedTuple):
    """``MemoryNeed("capacity", "1,000 transitions", 64_000)``. Count only what is sure to be held."""

    setting: str
    """The field of the spec that makes it smaller; empty if there is none."""
    what: str
    size: int
    """In bytes."""
    filled: float = 1.0
    """The share of it that this run writes to. The rest is reserved, and takes no room from other needs."""


def weights_need(network: NetworkSpec, context: Context, copies: int, setting: str = "network") -> MemoryNeed:
    """For ``copies`` arrays of the network's size. One that moves to a GPU is still built here first."""
    weights, _ = _network_size(network, context)
    copies = 1 if _on_gpu(context, FLOAT * weights * copies) else copies
    return MemoryNeed(setting, f"networks of {weights:,} weights", FLOAT * weights * copies)


def batch_need(network: NetworkSpec, context: Context, rows: int, setting: str = "batch_size") -> MemoryNeed:
    """For one gradient step on ``rows`` steps: their observations, and the output of every layer."""
    observations = context.observations
    computed = FLOAT * rows * (observations.size + _network_size(network, context)[1])
    drawn = rows * (observations.size * observations.dtype.itemsize + 3 * FLOAT)
    size = drawn + (0 if _on_gpu(context, computed) else computed)
    return MemoryNeed(setting, f"a batch of {rows:,} steps", size if context.learning else 0)


def rollout_need(context: Context, steps: int, setting: str = "rollout_steps") -> MemoryNeed:
    """For ``steps`` steps of each env, with ``obs`` and ``next_obs`` in arrays of their own."""
    observations, rows = context.observations, min(steps * context.num_envs, context.steps)
    size = rows * (2 * observations.size * observations.dtype.itemsize + FLOAT * context.actions.size + 18)
    return MemoryNeed(setting, f"a rollout of {rows:,} steps", size if context.learning else 0)


def _network_size(network: NetworkSpec, context: Context) -> tuple[int, int]:
    """Its weights, and the numbers that its layers put out for one row. If it does not say, the last bias."""
    shape = NetworkShape(observations=context.observations, outputs=context.actions.n or 1)
    return network.least_size(shape) if hasattr(network, "least_size") else (shape.outputs, shape.outputs)


def _on_gpu(context: Context, size: int) -> bool:
    if context.device != "auto" or size < LARGE:
        return context.device.startswith("cuda")
    import torch

    return torch.cuda.is_available()


def refuse_if_too_large(needs: Iterable[MemoryNeed]) -> None:
    """Names the largest need, and each other that would not fit even alone."""
    ranked = sorted(needs, key=lambda need: -need.size)
    total = sum(need.size if need.filled == 1 else int(need.size * need.filled) for need in ranked)
    free, where = machine.free_memory()
    if not ranked or max(total, ranked[0].size) <= free:
        return
    named = [need for need in ranked if need.size > free]
    whole = "" if named else f" and the whole run {_size(total)}"
    named = named or [max(ranked, key=lambda need: need.size * need.filled)]
    limit = f"but {_size(free)} is free {where}"
    raise InputError(
        *((need.setting, f"{need.what} would take {_size(need.size)} of memory{whole}, {limit}") for need in named)
    )


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count) if count < 10**27 else "more than 1,000 YB"
