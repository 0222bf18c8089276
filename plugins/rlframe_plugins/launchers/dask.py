import logging
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from pydantic import model_validator

from rlframe import InputError, Launcher, ProcessPool, Submit, missing_extra, option

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.5


class Dask(Launcher):
    """The workers of a Dask scheduler, which need no shared disk. Each of their threads trains one run."""

    address: str | None = option(
        None, "The scheduler, such as tcp://10.0.0.5:8786; null starts one on 127.0.0.1.", min_length=1
    )
    workers: int | None = option(None, "Runs at a time without an address; null is one for each core.", ge=1, le=4096)
    timeout: float = option(30, "Seconds to wait for the scheduler to answer.", gt=0, le=86_400)

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.address and self.workers:
            raise InputError(("workers", "cannot be set with an address: that cluster has its own"))
        return self

    @property
    def shares_disk(self) -> bool:
        return self.address is None

    @contextmanager
    def start(self) -> Iterator[Submit]:
        if not find_spec("distributed"):
            raise InputError(("launcher", missing_extra("dask")))
        from distributed import Client

        with ExitStack() as stack:
            address = self.address or stack.enter_context(local_cluster(self.workers)).scheduler_address
            try:
                client = stack.enter_context(Client(address, timeout=self.timeout, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(("launcher.address", f"no scheduler answers at {address}: {error}")) from error
            if not client.nthreads():
                logging.getLogger("rlframe").warning("the scheduler at %s has no workers yet; waiting", address)
            yield partial(client.get_executor(pure=False).submit, _in_own_process)


def local_cluster(workers: int | None) -> Any:
    """Every port is on the loopback interface. Dask's default would open its HTTP port to the network."""
    from distributed import LocalCluster

    logging.getLogger("distributed").setLevel(logging.WARNING)  # Its notes would drown the sweep's progress.
    return LocalCluster(
        n_workers=1,
        threads_per_worker=workers,
        processes=False,  # Each task starts a process anyway.
        protocol="tcp://",
        host=LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
        memory_limit=0,
        silence_logs=logging.ERROR,
    )


def _in_own_process(task: Callable[[], Any]) -> Any:
    """A Dask worker's threads share torch's global state, may start no children, and cannot be stopped."""
    from distributed import get_worker
    from distributed.core import Status

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    with ProcessPool(1) as pool:
        future = pool.submit(task)
        while wait([future], POLL_SECONDS).not_done:
            if state.state == "cancelled" or worker.status in (Status.closing, Status.closed):
                break
    return future.result()
