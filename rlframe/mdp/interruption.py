"""Long calls into C, such as HiGHS and SuperLU, which do not return to Python for Ctrl-C."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from rlframe.errors import RunError

T = TypeVar("T")
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"


def killable(call: Callable[[], T]) -> T:
    """``call()``, in a process that ends when this one is interrupted or dies. Starting it takes about half a second.

    ``call`` is a ``functools.partial`` of a function that can be imported.
    """
    command, pipe = [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)], subprocess.PIPE
    answered: list[T | Exception] = []
    # In a session of its own, the terminal's Ctrl-C reaches only us, and we decide.
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            pickle.dump(call, child.stdin)
            child.stdin.flush()
            with suppress(EOFError, pickle.UnpicklingError):
                answered.append(pickle.load(child.stdout))
        finally:
            child.kill()
    if not answered:
        raise RunError("the solver's process ended without an answer; it may have run out of memory")
    if isinstance(answered[0], Exception):
        raise answered[0]
    return answered[0]


def _serve() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the library prints is no part of the answer.
    call = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        outcome = call()
    except Exception as error:
        outcome = error
    with answer:
        pickle.dump(outcome, answer)


def _exit_with_parent() -> None:
    os.read(0, 1)  # It returns when the parent's end of the pipe closes.
    os._exit(1)
