"""Worker processes for launchers.

Each is a new interpreter, not a fork: it inherits no threads and no GPU, and does not run the caller's script
again. Unlike in ``ProcessPoolExecutor``, a death costs only one task, and no worker outlives its caller.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, Self

from rlframe.interfaces.launcher import Task, WorkerLost

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
GRACE_SECONDS = 60
"""How long a task that was told to stop may take to save its run."""


class ProcessPool:
    """``workers`` processes of one thread each; by default one a core. They start when they are first needed."""

    def __init__(self, workers: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = workers or cores
        self._threads = ThreadPoolExecutor(self.workers, "rlframe-pool")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._lock, self._closed = threading.Lock(), False

    def submit(self, task: Task) -> Future[Any]:
        """The future fails with ``WorkerLost`` if the process dies, as it does when the task raises."""
        return self._threads.submit(self._call, task)

    def _call(self, task: Task) -> Any:
        message, thread = pickle.dumps(task), threading.get_ident()
        with self._lock:
            if self._closed:
                raise WorkerLost("the pool was closed")
            process = self._processes.get(thread) or self._processes.setdefault(thread, _start())
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with self._lock:
                del self._processes[thread]
            code = _end(process)
        cause = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise WorkerLost(f"its process {cause}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Waiting tasks are dropped. Running ones get SIGTERM, at which a run writes a checkpoint."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                _hang_up(process)
        self._threads.shutdown()
        for process in self._processes.values():
            _end(process)


def _start() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-u", "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _hang_up(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()


def _end(process: subprocess.Popen[bytes]) -> int:
    _hang_up(process)
    with process:
        return process.wait()


def serve() -> None:
    """The worker's side. The pipes move off the standard streams, so that a task may print."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, tasks), daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while True:
            pickle.dump(pickle.loads(tasks.get())(), replies)
            replies.flush()


def _listen(requests: IO[bytes], tasks: SimpleQueue[bytes]) -> None:
    """The pipe ends when the caller closes the pool, or dies."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            tasks.put(pickle.load(requests))
    signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
