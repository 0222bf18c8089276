"""Sequential loops that Numba compiles, and a way to run one on every core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from itertools import pairwise
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile ``function`` at its first call, and keep the result on disk.

    Numba is imported only then, so describing or validating a plugin does not wait for it.
    A kernel is called from Python, and does not check its indices.
    """

    @cache
    def compiled() -> Any:
        import numba

        return numba.njit(cache=True, nogil=True)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return cast(F, call)


def in_blocks(function: Callable[..., Any], edges: Sequence[int], *arguments: Any) -> list[Any]:
    """The results of the kernel ``function(first, end, *arguments)`` for each pair of neighbouring edges.

    The calls share plain threads. Numba's own pools cannot be used after a fork or from two threads.
    """
    if len(edges) == 2:
        return [function(*edges, *arguments)]
    return list(_pool(os.getpid()).map(lambda block: function(*block, *arguments), pairwise(edges)))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    import numba

    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "rlframe-kernel")
