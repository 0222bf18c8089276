"""What a plugin says it will take of memory, so that a run that cannot fit is refused before anything is built."""

from collections.abc import Iterable
from typing import NamedTuple

from rlframe import machine
from rlframe.errors import InputError


class MemoryNeed(NamedTuple):
    """``MemoryNeed("capacity", "1,000 transitions", 64_000)``. Count only what is sure to be held."""

    setting: str
    """The field of the spec that makes it smaller; empty if there is none."""
    what: str
    size: int
    """In bytes."""
    filled: float = 1.0
    """The share of it that this run writes to. The rest is reserved, and takes no room from other needs."""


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
