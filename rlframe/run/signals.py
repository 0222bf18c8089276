"""Ctrl-C and SIGTERM: put off until the loop is between two steps, but never for long and never dropped.

| After the signal | If the run has not stopped |
|---|---|
| ``PATIENCE`` seconds, and again after twice that | ``Stopped`` is raised wherever it is, as at a second Ctrl-C |
| Three times that | The process hangs in C code, and is killed. Ctrl-C in a notebook only goes on interrupting |

The clock stands still within ``unhurried``, and starts again from 0 after it. On Windows there is no clock.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Self

from rlframe.run.processes import watchdog

PATIENCE = 10.0

_watching = _unhurried = False


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after its checkpoint was written."""

    def __init__(self, step: int, number: int, resume_command: str) -> None:
        super().__init__(step, number, resume_command)
        self.step, self.number, self.resume_command = step, number, resume_command

    def __str__(self) -> str:
        return f"stopped and saved at step {self.step:,}; continue with: {self.resume_command}"


class Stopped(KeyboardInterrupt):
    """A signal stopped the work elsewhere than between two steps. ``in_env`` if it was waiting for an env."""

    def __init__(self, number: int, in_env: bool = False) -> None:
        super().__init__(number, in_env)
        self.number, self.in_env = number, in_env

    def __str__(self) -> str:
        after = f", after {self.__cause__}" if self.__cause__ else ""
        return f"stopped by {signal.Signals(self.number).name}{after}"


class Signals:
    """Notes the first signal in ``received``. If the block ends without acting on it, ``Stopped`` is raised."""

    def __init__(self) -> None:
        self.received = 0
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if _in_main_thread():
            self._undo.enter_context(watched())
            for number in signal.SIGINT, signal.SIGTERM:
                before = signal.signal(number, self._note)
                self._undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._undo.close()
        if self.received and not isinstance(error, KeyboardInterrupt):
            raise Stopped(self.received) from error

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            callers = (caller for caller, _ in traceback.walk_stack(frame) if caller.f_code.co_name != "step_with")
            modules = (caller.f_globals.get("__name__", "") for caller in callers)  # That one also calls the agent.
            raise Stopped(self.received, not _unhurried and any(m.startswith("rlframe.run.envs") for m in modules))
        self.received = self.received or number


@contextmanager
def watched() -> Iterator[None]:
    """Within the block, a signal starts the clock. The handlers stay as they are."""
    global _watching
    if _watching or not _in_main_thread() or os.name != "posix":
        yield
        return
    watchdog.order(watchdog.WATCH, PATIENCE, not hasattr(sys, "ps1"))
    os.set_blocking(pipe := watchdog.pipe(), False)
    before, _watching = signal.set_wakeup_fd(pipe, warn_on_full_buffer=False), True
    try:
        yield
    finally:
        _watching = False
        signal.set_wakeup_fd(before)
        watchdog.order(watchdog.UNWATCH)


@contextmanager
def unhurried() -> Iterator[None]:
    """For work that may take long and is worth the wait, such as writing a checkpoint."""
    global _unhurried
    if _unhurried or not _in_main_thread():
        yield
        return
    _unhurried = True
    if _watching:
        watchdog.order(watchdog.PAUSE)
    try:
        yield
    finally:
        _unhurried = False
        if _watching:
            watchdog.order(watchdog.RESUME)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
