"""Refuses a buffer that would run out of memory hours into a run."""

from pathlib import Path

import psutil
from rich.filesize import decimal

from rlframe.errors import InputError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_memory() -> int:
    """In bytes. psutil reports the host's, even inside a container."""
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    available = int(psutil.virtual_memory().available)
    return available if limit == "max" else min(available, int(limit))


def refuse_if_too_large(capacity: int, bytes_each: int) -> None:
    if capacity * bytes_each > (free := free_memory()):
        size = f"{capacity:,} transitions take {decimal(capacity * bytes_each)} of memory"
        raise InputError(
            ("agent.buffer.capacity", f"{size}, but {decimal(free)} is free: room for {free // bytes_each:,}")
        )
