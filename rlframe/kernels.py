"""Sequential loops that Numba compiles, and a way to run one on every core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, update_wrapper
from itertools import pairwise
from operator import attrgetter
from typing import Any, TypeVar, cast

from rlframe.garbage_collection import collector_paused

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile ``function`` at its first call, and keep the result on disk until any code or constant in it changes.

    Numba is imported only then, so describing or validating a plugin does not wait for it.
    A kernel is called from Python or from another kernel, and does not check its indices.
    """
    return cast(F, _Kernel(function))


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function  # As Numba's own compiled functions call it.
        update_wrapper(self, function)

    @cached_property
    def _compiled(self) -> Any:
        with collector_paused():
            import numba

            from rlframe.kernel_cache import keep_on_disk

        # A call that is not inlined counts references to each of its arrays, which threads then fight over.
        compiled = numba.njit(nogil=True, forceinline=True)(self.py_func)
        keep_on_disk(compiled, self.py_func)
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks of an object that it meets in another kernel."""
        return self._compiled._numba_type_

    __call__ = property(attrgetter("_compiled"))  # A method would add a Python frame to every call.


def in_blocks(function: Callable[..., Any], edges: Sequence[int], *arguments: Any) -> list[Any]:
    """The results of the kernel ``function(first, end, *arguments)`` for each pair of neighbouring edges.

    The calls share plain threads: Numba's usual pools are unsafe after a fork or from two threads.
    """
    if len(edges) == 2:
        return [function(*edges, *arguments)]
    pool, helpers = _pool(os.getpid())
    blocks, results = iter(list(enumerate(pairwise(edges)))), [None] * (len(edges) - 1)

    def work() -> None:
        for index, block in blocks:
            results[index] = function(*block, *arguments)

    helping = [pool.submit(work) for _ in range(min(helpers, len(results) - 1))]
    work()  # The caller is awake already, and never waits for a helper that a busy machine starts late.
    for helper in helping:
        if not helper.cancel():
            helper.result()
    return results


@cache
def _pool(process: int) -> tuple[ThreadPoolExecutor, int]:
    """Helper threads and their number. Each process has its own, since a forked child inherits no threads."""
    from numba.core import config

    threads = int(vars(config)["NUMBA_NUM_THREADS"])
    return ThreadPoolExecutor(threads, "rlframe-kernel"), threads - 1
