from collections.abc import Iterator
from contextlib import contextmanager

from rlframe import Launcher, ProcessPool, Submit, option


class Local(Launcher):
    """Processes on this machine, with one thread each."""

    workers: int | None = option(None, "Runs at a time; null is one for each core.", ge=1, le=4096)

    @property
    def shares_disk(self) -> bool:
        return True

    @contextmanager
    def start(self) -> Iterator[Submit]:
        with ProcessPool(self.workers) as pool:
            yield pool.submit
