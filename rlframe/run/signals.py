"""Ctrl-C and SIGTERM, put off until the loop is between two steps."""

import signal
import threading
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after its checkpoint was written."""

    def __init__(self, step: int, number: int, resume_command: str) -> None:
        super().__init__(step, number, resume_command)
        self.step, self.number, self.resume_command = step, number, resume_command

    def __str__(self) -> str:
        return f"stopped and saved at step {self.step:,}; continue with: {self.resume_command}"


class Signals:
    """Notes the first signal. A second Ctrl-C stops at once, which leaves the last checkpoint whole."""

    def __init__(self) -> None:
        self.received = 0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: object) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
