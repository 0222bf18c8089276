"""The pipes between a worker and its parent. Run as a script, this file is the worker.

It imports only the standard library, since the worker learns from its first message where all else is.
"""

import io
import os
import pickle
import signal
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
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
    specs = {name: getattr(module, "__dict__", {}).get("__spec__") for name, module in sys.modules.copy().items()}
    files = {
        name: spec.origin
        for name, spec in specs.items()
        if "." not in name and spec and spec.name == name and str(spec.origin).endswith(".py")
    }
    return os.getcwd(), sys.path, sys.argv, files  # noqa: PTH109 - pathlib is slow to import.


def _work() -> None:
    """The pipes move off the standard streams, so that a job may print."""
    if sys.argv[1] == "deaf":
        for number in signal.SIGINT, signal.SIGTERM:  # SIG_IGN would pass on to the programs that an env starts.
            signal.signal(number, lambda *_: None)
    channel = Channel(io.FileIO(os.dup(0)), io.FileIO(os.dup(1), "w"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.modules["__main__"], modules = ModuleType("__main__"), _ParentsModules()
    sys.meta_path.insert(0, modules)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            folder, sys.path[:], sys.argv[:], files = channel.receive()
            os.chdir(folder)
            modules.update({name: file for name, file in files.items() if os.path.isfile(file)})  # noqa: PTH113
            job = channel.receive()
            job(channel)


if __name__ == "__main__":
    _work()
