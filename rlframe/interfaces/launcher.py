"""Where the runs of a sweep are trained."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any

from rlframe.errors import RunError
from rlframe.wiring.component import Component
from rlframe.wiring.spec import option

Task = Callable[[], Any]
"""Can be pickled, and so can its result. It needs a process to itself while it runs."""
Submit = Callable[[Task], Future[Any]]


class WorkerLost(RunError):
    """The process that ran a task died. The sweep submits the task again."""


class Launcher(Component):
    """Runs tasks side by side, and knows nothing of what they do."""

    kind = "launcher"
    has_torch_code = False

    retries: int = option(2, "How often a run is started again after its process died.", ge=0, le=100)

    @property
    def shares_disk(self) -> bool:
        """Whether tasks see the caller's files. If not, a run's files travel with its task and its result."""
        return False

    @abstractmethod
    def start(self) -> AbstractContextManager[Submit]:
        """Gives a function that queues a task. Leaving the block drops the tasks that are not done."""
