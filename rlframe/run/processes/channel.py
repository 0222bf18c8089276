"""The pipes between a worker and its parent. Run as a script, this file is the worker.

At first it imports only the standard library, since the worker learns from its first message where all else is.
"""

import io
import os
import pickle
import signal
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any


class Channel:
    """Sends and receives Python objects. Both raise EOFError once the other side is gone."""

    def __init__(self, incoming: Any, outgoing: Any) -> None:
        """Both are unbuffered files, so that closing one never waits for the other side."""
        self.incoming, self.outgoing = io.BufferedReader(incoming), outgoing

    def send(self, message: object) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        left = memoryview(len(body).to_bytes(8) + body)
        try:
            while left:
                left = left[self.outgoing.write(left) :]
        except (OSError, ValueError) as error:
            raise EOFError from error

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def _read(self, count: int) -> bytes:
        if self.incoming.closed or len(content := self.incoming.read(count)) < count:
            raise EOFError
        return content


class _ParentsModules(dict[str, str]):
    """Finds a module where the parent found it, also if the parent has since changed its folder or its path."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self[name]) if name in self else None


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
    channel = Channel(io.FileIO(os.dup(0)), io.FileIO(os.dup(1), "w"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.modules["__main__"], own_path = ModuleType("__main__"), sys.path.copy()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            _do_job(channel, own_path)


if __name__ == "__main__":
    _work()
