"""Starting, reusing and ending worker processes."""

import io
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from rlframe.run.processes import channel, watchdog
from rlframe.run.processes.channel import Channel

GRACE_SECONDS = 5
"""How long a worker that is no longer wanted may take to close its envs."""

_idle: list["Worker"] = []
_reusers: list[object] = []


class Worker(Channel):
    """A process that does one job after another. It is killed ``grace`` seconds after its parent has died.

    A ``deaf`` one takes no notice of Ctrl-C and SIGTERM, and leaves the decision to stop to its parent.
    """

    def __init__(
        self, *, deaf: bool = True, grace: float = GRACE_SECONDS, variables: Mapping[str, str] | None = None
    ) -> None:
        self.grace, self._file = grace, _nameless_file()
        memory = uuid.uuid4().int if sys.platform == "win32" else self._file.fileno()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-u", channel.__file__, "deaf" if deaf else "hearing", str(memory)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=() if sys.platform == "win32" else (memory,),
            env={**os.environ, **(variables or {})},
            start_new_session=deaf,  # A terminal's Ctrl-C then misses the programs that its envs start, too.
        )
        watchdog.order(watchdog.ADOPT, self.process.pid, grace)
        super().__init__(self.process.stdout, self.process.stdin, memory)

    def start(self, job: Callable[[Channel], None]) -> None:
        """Have it call ``job`` with its end of the channel. The job must be importable by name."""
        self.send(channel.surroundings())
        self.send(job)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def hang_up(self) -> None:
        """Its next ``receive`` fails, at which it exits."""
        self.outgoing.close()

    def kill(self) -> None:
        import psutil

        if self.alive:
            with suppress(psutil.Error):
                watchdog.kill_with_children(psutil.Process(self.process.pid))

    def wait(self, deadline: float) -> None:
        """Until it has exited, or ``time.monotonic()`` has reached the deadline."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(deadline - time.monotonic(), 0))

    def end(self, deadline: float | None = None) -> str:
        """Hang up, kill it if it is still there at the deadline or after its grace, and say how it ended."""
        self.hang_up()
        try:
            self.wait(deadline or time.monotonic() + self.grace)
        finally:
            self.kill()
        code = self.process.wait()
        self.incoming.close()
        self._file.close()
        watchdog.order(watchdog.RELEASE, self.process.pid)
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


def _nameless_file() -> IO[bytes]:
    """Linux can keep it off the disk, and outside ``/dev/shm``, which is small in containers."""
    return io.FileIO(os.memfd_create("rlframe"), "r+") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


@contextmanager
def reusing_workers() -> Iterator[None]:
    """Within the block, a worker whose job is done waits for the next, which saves starting Python again."""
    _reusers.append(token := object())
    try:
        yield
    finally:
        _reusers.remove(token)
        if not _reusers:
            _end_all(list(_taken_from_idle()))


def hire(count: int) -> list[Worker]:
    """Deaf workers without a job. Each job's last message must be None, and ``dismiss`` waits for that."""
    idle = [worker for _, worker in zip(range(count), _taken_from_idle(), strict=False)]
    _end_all(dead := [worker for worker in idle if not worker.alive])
    workers = [worker for worker in idle if worker not in dead]
    return workers + [Worker() for _ in range(count - len(workers))]


def dismiss(workers: Sequence[Worker]) -> None:
    """For workers that have been told to finish. Those that have not done so within their grace are killed."""
    unfinished = list(workers)
    deadline = threading.Timer(GRACE_SECONDS, _kill_all, [unfinished])
    deadline.start()
    try:
        for worker in workers:
            with suppress(EOFError):
                while worker.receive() is not None:
                    pass  # An answer that nobody waited for.
                unfinished.remove(worker)
    finally:
        deadline.cancel()
        _kill_all(unfinished)
        _idle.extend(worker for worker in workers if worker not in unfinished)
        _end_all(unfinished + ([] if _reusers else list(_taken_from_idle())))


def _taken_from_idle() -> Iterator[Worker]:
    with suppress(IndexError):
        while True:
            yield _idle.pop()


def _kill_all(workers: list[Worker]) -> None:
    for worker in workers.copy():
        worker.kill()


def _end_all(workers: Sequence[Worker]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        worker.hang_up()
    for worker in workers:
        worker.end(deadline)
