"""Checks of a launcher. The tasks are functions of the standard library, which every worker has."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rlframe.errors import InputError
from rlframe.interfaces.launcher import Launcher, Submit, WorkerLost
from rlframe.testing.verdict import Case, NotApplicable, require, where_possible


def cases(launcher: Launcher) -> Iterator[Case]:
    """One case, since to start a cluster can take long."""
    yield Case("tasks", tasks)


def tasks(launcher: Launcher, seed: int) -> None:
    launcher = where_possible(launcher, workers=2)
    with ExitStack() as stack:
        try:
            submit = stack.enter_context(launcher.start())
        except InputError as error:
            raise NotApplicable(f"it cannot be started here: {error}") from error
        folder = stack.enter_context(TemporaryDirectory(prefix=".rlframe-check-", dir=Path.cwd()))
        futures = [submit(task) for task in (os.getpid, partial(os.path.isdir, folder), partial(int, "one"))]
        failure = futures[2].exception()
        process, sees_folder = (future.result() for future in futures[:2])
        require(
            isinstance(process, int) and isinstance(sees_folder, bool),
            f"two tasks that give a number and a bool gave {process!r} and {sees_folder!r}",
            "a future does not hold the result of its own task",
        )
        require(
            failure is not None,
            "the future of a task that raised a ValueError has no exception",
            "the failure is swallowed, so a sweep would take the run for finished",
        )
        require(
            sees_folder or not launcher.shares_disk,
            "it declares shares_disk, but a task does not see the caller's working folder",
            "its workers have another disk; leave shares_disk false, and files travel with the tasks",
        )
        if process == os.getpid():
            _one_at_a_time(submit)
        else:
            _survives_a_death(submit)


def _one_at_a_time(submit: Submit) -> None:
    """A launcher may use the caller's own process, for one task after the other."""
    spans = [future.result() for future in [submit(_span) for _ in range(2)]]
    require(
        max(start for start, _ in spans) >= min(end for _, end in spans),
        "two tasks ran at the same time in the caller's process",
        "threads share torch's generator and settings; each task needs a process to itself while it runs",
    )


def _span() -> tuple[float, float]:
    start = time.monotonic()
    time.sleep(0.2)
    return start, time.monotonic()


def _survives_a_death(submit: Submit) -> None:
    error = submit(partial(os._exit, 1)).exception()
    require(
        isinstance(error, WorkerLost),
        f"the future of a task whose process died has the exception {error!r}",
        "it should be rlframe.WorkerLost, on which a sweep starts the run again",
    )
    require(
        submit(partial(abs, -1)).result() == 1, "a later task gave a wrong result", "the dead worker is not replaced"
    )
