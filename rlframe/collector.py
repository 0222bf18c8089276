"""Python's cycle collector passes again and again over all that torch and Numba import, and frees none of it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a block that imports much."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled and not gc.get_freeze_count():  # Moves all that is new to the oldest generation, without a pass.
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()


def collect_for_the_last_time() -> None:
    """For the end of our own process. Garbage is finalised, and the interpreter's exit skips what is left."""
    gc.collect()
    gc.freeze()
