"""When Python's cycle collector runs.

By itself it passes again and again over all that torch and Numba import, and frees none of it. And since it counts
objects, not bytes, it lets finished agents pile up with their buffers.
"""

import gc
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

MANY_MODULES = 100
GROWTH = 2**27
"""The bytes by which the process may grow between two collections."""

_least_resident = math.inf


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a block that imports much."""
    enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if enabled and len(sys.modules) > modules + MANY_MODULES and not gc.get_freeze_count():
            gc.freeze()  # Moves all that is new to the oldest generation, without a pass.
            gc.unfreeze()
        if enabled:
            gc.enable()


def collect_if_grown() -> None:
    """For just before an agent is built, when earlier ones may be garbage."""
    import psutil

    global _least_resident
    memory = psutil.Process().memory_info
    if memory().rss > _least_resident + GROWTH:
        gc.collect()
        _least_resident = math.inf
    _least_resident = min(_least_resident, memory().rss)


def collect_for_the_last_time() -> None:
    """For the end of our own process. Garbage is finalised, and the interpreter's exit skips what is left."""
    gc.collect()
    gc.freeze()
