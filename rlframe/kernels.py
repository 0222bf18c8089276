"""Sequential loops that Numba compiles."""

from collections.abc import Callable
from functools import cache, wraps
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

        return numba.njit(cache=True)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return cast(F, call)
