"""The pipes and the memory between a worker and its parent. Run as a script, this file is the worker.

At first it imports only the standard library, since the worker learns from its first message where all else is.
"""

import io
import mmap
import os
import pickle
import select
import signal
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

POLL_SECONDS = 0.02
"""How long a process stays awake for a message that is due soon. A sleeper wakes slowly, often on a busy core."""
CROWDED_SECONDS, PAUSE_SECONDS = 5e-4, 0.05
"""If another process takes the core for so long, polling pauses: a sleeper gets its core back sooner."""


class Channel:
    """Sends and receives Python objects. Both raise EOFError once the other side is gone."""

    def __init__(self, incoming: Any, outgoing: Any, memory: int) -> None:
        """The first two are unbuffered files, so that closing one never waits for the other side.

        ``memory`` is the descriptor of a file without a name, or on Windows a number that both sides know.
        """
        self.incoming, self.outgoing, self.memory = io.BufferedReader(incoming), outgoing, memory
        if sys.platform != "win32":
            self._arrivals, self._poll_from = select.poll(), 0.0
            self._arrivals.register(incoming, select.POLLIN)

    def shared_memory(self, size: int) -> mmap.mmap:
        """The same bytes on both sides. The system frees them with the last process, however that ends.

        What one side has written before a ``send``, the other sees after its ``receive``.
        """
        if sys.platform == "win32":
            return mmap.mmap(-1, size, f"rlframe-{self.memory}-{size}")
        if os.fstat(self.memory).st_size < size:
            os.ftruncate(self.memory, size)
        return mmap.mmap(self.memory, size)

    def send(self, message: object) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        left = memoryview(len(body).to_bytes(8) + body)
        try:
            while left:
                left = left[self.outgoing.write(left) :]
        except (OSError, ValueError) as error:
            raise EOFError from error

    def receive(self, *, soon: bool = False) -> Any:
        if soon and sys.platform != "win32":
            self._poll()
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def _poll(self) -> None:
        began = now = perf_counter()
        while self._poll_from <= now < began + POLL_SECONDS and not self._arrivals.poll(0):
            os.sched_yield()
            before, now = now, perf_counter()
            if now - before > CROWDED_SECONDS:
                self._poll_from = now + PAUSE_SECONDS

    def _read(self, count: int) -> bytes:
        if self.incoming.closed or len(content := self.incoming.read(count)) < count:
            raise EOFError
        return content


class _ParentsModules:
    """Finds a module where the parent found it, also if the parent has since changed its folder or its path."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files
        self.found: dict[str, ModuleSpec | None] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # A package may import its own name again to get its compiled part, as OpenCV does.
        if name not in self.files or getattr(self.found.get(name), "_initializing", False):
            return None
        self.found[name] = spec_from_file_location(name, self.files[name])
        return self.found[name]


def surroundings() -> tuple[Any, ...]:
    """What a worker takes over from its parent before each job."""
    from rlframe.run.imports import distrusted

    specs = {name: getattr(module, "__dict__", {}).get("__spec__") for name, module in sys.modules.copy().items()}
    origins = {name: str(spec.origin) for name, spec in specs.items() if spec and spec.name == name}
    files = {name: file for name, file in origins.items() if file.endswith(".py")}
    outermost = {name: file for name, file in files.items() if name.rpartition(".")[0] not in files}
    return Path.cwd(), sys.path, sys.argv, outermost, distrusted()


def _do_job(channel: Channel, own_path: list[str]) -> None:
    folder, path, arguments, files, distrusted = channel.receive()
    modules = _ParentsModules({name: file for name, file in files.items() if Path(file).is_file()})
    sys.path[:] = own_path
    sys.meta_path.insert(0, modules)
    from rlframe.run.imports import distrusting  # Before the parent's path, which may lead into someone else's run.

    with distrusting(*distrusted):
        sys.meta_path.insert(0, modules)  # What the parent has imported, it trusts.
        os.chdir(folder)
        sys.path[:], sys.argv[:] = path, arguments
        job = channel.receive()
        job(channel)
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not modules]


def _work() -> None:
    """The pipes move off the standard streams, so that a job may print."""
    if sys.argv[1] == "deaf":
        for number in signal.SIGINT, signal.SIGTERM:  # SIG_IGN would pass on to the programs that an env starts.
            signal.signal(number, lambda *_: None)
    channel = Channel(io.FileIO(os.dup(0)), io.FileIO(os.dup(1), "w"), int(sys.argv[2]))
    if sys.platform != "win32":
        os.set_inheritable(channel.memory, False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.modules["__main__"], own_path = ModuleType("__main__"), sys.path.copy()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            _do_job(channel, own_path)


if __name__ == "__main__":
    _work()
