"""Worker processes for launchers. Unlike in ``ProcessPoolExecutor``, a death costs only one task."""

import pickle
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self

from rlframe.interfaces.launcher import Task, WorkerLost
from rlframe.machine import SHARE_OF_CORES, cores
from rlframe.run.processes import Channel, Worker
from rlframe.run.signals import unhurried

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
GRACE_SECONDS = 60
"""How long a task that was told to stop may take to save its run."""


class ProcessPool:
    """``workers`` processes of one thread each; by default one a core. They start when they are first needed."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or cores()
        self._threads = ThreadPoolExecutor(self.workers, "rlframe-pool")
        self._by_thread: dict[int, Worker] = {}
        self._lock, self._closed = threading.Lock(), False

    def submit(self, task: Task) -> Future[Any]:
        """The future fails with ``WorkerLost`` if the process dies, as it does when the task raises."""
        return self._threads.submit(self._call, task)

    def _call(self, task: Task) -> Any:
        message, thread = pickle.dumps(task), threading.get_ident()
        with self._lock:
            if self._closed:
                raise WorkerLost("the pool was closed")
            if new := thread not in self._by_thread:
                share = {SHARE_OF_CORES: str(max(cores() // self.workers, 1))}
                self._by_thread[thread] = Worker(deaf=False, grace=GRACE_SECONDS, variables=ONE_THREAD | share)
            worker = self._by_thread[thread]
        with suppress(EOFError):
            if new:
                worker.start(_serve)
            worker.send(message)
            return worker.receive()
        with self._lock:
            del self._by_thread[thread]
        raise WorkerLost(f"its process {worker.end()}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Waiting tasks are dropped. Running ones get SIGTERM, at which a run writes a checkpoint."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed, workers = True, list(self._by_thread.values())
        for worker in workers:
            worker.hang_up()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            with unhurried():
                for worker in workers:
                    worker.wait(deadline)
        finally:
            for worker in workers:
                worker.kill()
        self._threads.shutdown()
        for worker in self._by_thread.values():
            worker.end()


def _serve(channel: Channel) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(channel, tasks), daemon=True).start()
    while True:
        channel.send(pickle.loads(tasks.get())())


def _listen(channel: Channel, tasks: SimpleQueue[bytes]) -> None:
    """The pipe ends when the caller closes the pool, or dies."""
    with suppress(EOFError):
        while True:
            tasks.put(channel.receive())
    signal.raise_signal(signal.SIGTERM)
