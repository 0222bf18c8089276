"""A small process that keeps the deadlines which a hung process cannot keep for itself.

No thread can, since C code may hang while it holds the GIL. The watchdog kills the workers of a parent that has
died, and ends a parent that does not answer Ctrl-C or SIGTERM. There is one for each parent, and it ends with it.
Run as a script, this file is that process.
"""

import os
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

ADOPT, RELEASE, WATCH, UNWATCH, PAUSE, RESUME = range(200, 206)
"""The orders. They share a pipe with the numbers of signals, which Python writes there from C, one byte each."""
_ARGUMENTS = struct.Struct("=dd")
_STOPS = (signal.SIGINT, signal.SIGTERM)
NOTICE_SECONDS = 2

_process: Any = None
_starting = threading.Lock()


def pipe() -> int:
    """The descriptor on which the watchdog listens. It starts when it is first needed."""
    import subprocess

    global _process
    with _starting:
        if _process is None or _process.poll() is not None:
            _process = subprocess.Popen(
                [sys.executable, "-P", "-S", __file__, str(os.getpid()), _psutil_folder()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        return int(_process.stdin.fileno())


def order(what: int, first: float = 0, second: float = 0) -> None:
    """ADOPT takes a worker's id and its seconds of grace, and RELEASE its id.

    WATCH takes the seconds of patience after a signal, and whether Ctrl-C may end in a kill, as SIGTERM may.
    """
    with suppress(OSError):  # A scheduler that ends the whole job may have ended the watchdog first.
        os.write(pipe(), bytes([what]) + _ARGUMENTS.pack(first, second))


def kill_with_children(process: Any) -> None:
    """Takes a ``psutil.Process``, which never signals another process that has since been given the same id."""
    import psutil

    with suppress(psutil.Error):
        for member in process, *process.children(recursive=True):
            with suppress(psutil.Error):
                member.kill()


def _psutil_folder() -> str:
    import psutil

    return os.path.dirname(str(psutil.__path__[0]))  # noqa: PTH120 - pathlib is slow to import.


def _forget() -> None:
    """If the user forks, the child must not hold the pipe open, since its end is the news of the parent's death."""
    global _process, _starting
    if _process is not None:
        if (wakeup := signal.set_wakeup_fd(-1)) != _process.stdin.fileno():
            signal.set_wakeup_fd(wakeup)
        _process.stdin.close()
        _process.poll()  # Learns that it is no child of this process.
    _process, _starting = None, threading.Lock()


class _Watchdog:
    def __init__(self, parent: int) -> None:
        self.parent = parent
        self.workers: dict[int, tuple[Any, float]] = {}
        self.patience, self.kills_on_ctrl_c, self.may_kill = 0.0, False, False
        self.steps: list[tuple[float, Any]] = []
        """What to do how many seconds after the signal."""
        self.signalled, self.paused, self.notified, self.since = False, False, False, 0.0

    def run(self) -> None:
        orders: SimpleQueue[tuple[int, float, float] | None] = SimpleQueue()
        threading.Thread(target=_listen, args=(orders,), daemon=True).start()
        while True:
            due = self.since + self.steps[0][0] if self.steps and not self.paused else None
            try:
                heard = orders.get(timeout=due and max(due - time.monotonic(), 0))
            except Empty:
                self.steps.pop(0)[1]()
                continue
            if heard is None:
                return self.end_workers()
            self.obey(*heard)

    def obey(self, what: int, first: float, second: float) -> None:
        if what == ADOPT:
            import psutil

            with suppress(psutil.Error):
                self.workers[int(first)] = psutil.Process(int(first)), second
        elif what == RELEASE:
            self.workers.pop(int(first), None)
        elif what in (WATCH, UNWATCH):
            self.patience, self.kills_on_ctrl_c = first, bool(second)
            self.signalled, self.paused, self.notified, self.steps = False, False, False, []
        elif what in (PAUSE, RESUME):
            self.paused = what == PAUSE
            if self.signalled:
                self.start_clock()
        elif what in _STOPS and not self.signalled:
            self.signalled, self.may_kill = True, self.kills_on_ctrl_c or what == signal.SIGTERM
            self.start_clock()

    def start_clock(self) -> None:
        steps = [(NOTICE_SECONDS, self.notify), (self.patience, self.interrupt), (2 * self.patience, self.interrupt)]
        steps += [(3 * self.patience, self.kill if self.may_kill else self.insist)]
        self.since, self.steps = time.monotonic(), sorted(steps, key=lambda step: step[0])

    def notify(self) -> None:
        if not self.notified:  # The clock starts again after a checkpoint.
            _say(f"stopping: the step under way has {self.patience:g} s to end; Ctrl-C breaks it off")
        self.notified = True

    def interrupt(self) -> None:
        self.send(signal.SIGINT)

    def insist(self) -> None:
        """Signals that arrive during one call of C code count as one, and a callback may swallow an exception."""
        self.interrupt()
        self.since, self.steps = time.monotonic(), [(self.patience, self.insist)]

    def kill(self) -> None:
        _say("stuck in code that takes no signal, so the process is killed; the last checkpoint is whole")
        self.send(signal.SIGKILL)

    def send(self, number: int) -> None:
        if os.getppid() == self.parent:
            os.kill(self.parent, number)

    def end_workers(self) -> None:
        """Each has seen its pipe close, and has its grace to end by itself."""
        since = time.monotonic()
        for worker, grace in sorted(self.workers.values(), key=lambda entry: entry[1]):
            while _lives(worker) and time.monotonic() < since + grace:
                time.sleep(0.02)
            kill_with_children(worker)


def _listen(orders: SimpleQueue[tuple[int, float, float] | None]) -> None:
    while what := os.read(0, 1):
        first, second = _ARGUMENTS.unpack(os.read(0, _ARGUMENTS.size)) if what[0] >= ADOPT else (0, 0)
        orders.put((what[0], first, second))
    orders.put(None)


def _lives(process: Any) -> bool:
    import psutil

    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _say(text: str) -> None:
    with suppress(OSError):
        os.write(2, f"\n{text}\n".encode())


if __name__ == "__main__":
    for _number in _STOPS:
        signal.signal(_number, signal.SIG_IGN)
    sys.path.append(sys.argv[2])
    _Watchdog(int(sys.argv[1])).run()
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
