"""The files, folders and environment variables that a sweep's envs and plugins read.

Workers report the names. The caller compares the values, so that it needs no worker to know whether runs are stale.
"""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from rlframe.run.files import write_text, writing
from rlframe.run.fingerprint import VERSIONED, file_content, is_installed
from rlframe.study.grid import digest

RECORD = "inputs.json"
_LIBRARIES = sys.stdlib_module_names | VERSIONED | {"lazy_loader"}
_recorders: dict[int, dict[str, bool]] = {}
"""For each name, whether its first use was to read it. A variable's name begins with ``$``."""


@contextmanager
def recorded() -> Iterator[list[str]]:
    """After the block, the list holds what was read in it without being written first, as a log is."""
    _install_hooks()
    names: list[str] = []
    _recorders[id(names)], start = {}, f"{Path.cwd()}{os.sep}"
    try:
        yield names
    finally:
        found = _recorders.pop(id(names)).copy()
        names += [name.replace(start, f".{os.sep}", name.startswith(start)) for name in found if found[name]]


def suspect(paths: Iterable[str]) -> None:
    """Count these as read, unless they were written first. No hook sees a library in C open a file."""
    for path in paths:
        for found in list(_recorders.values()):
            found.setdefault(os.path.abspath(path), True)  # noqa: PTH100


class _Environ(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, key: str) -> Any:
        if _recorders:
            _note(f"${key}", True)
        return super().__getitem__(key)


@cache
def _install_hooks() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and _recorders and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0] or "."))  # noqa: PTH100 - It drops "..".
            if not path.endswith((".py", ".pyc")) and not path.startswith(("/proc/", "/sys/", "/dev/")):
                _note(path, event != "open" or not arguments[2] & (os.O_WRONLY | os.O_CREAT))

    sys.addaudithook(audit)
    os.environ.__class__ = _Environ


def _note(name: str, reads: bool) -> None:
    """Leaves out what rlframe and its libraries read for themselves, and what an installed package does on import."""
    frame: Any = sys._getframe(2)
    sources: list[str] = []
    while frame and not (module := str(frame.f_globals.get("__name__"))).startswith(("rlframe.", "rlframe_plugins.")):
        if module.startswith(("importlib._bootstrap", "importlib.metadata")):
            sources = [source for source in sources if not is_installed(Path(source))]
            break
        if module.partition(".")[0] not in _LIBRARIES:
            sources.append(frame.f_code.co_filename)
        frame = frame.f_back
    for found in list(_recorders.values()) if sources or not reads else ():
        found.setdefault(name, reads)


def _value(name: str) -> object:
    if name.startswith("$"):
        return os.environ.get(name[1:])
    with suppress(OSError):
        return sorted(path.name for path in Path(name).iterdir()) if Path(name).is_dir() else file_content(name)
    return None


class Inputs:
    """Their values when they were first seen. All variants share them, since a worker may cache what it has read."""

    def __init__(self) -> None:
        self.values: dict[str, object] = {}
        self.folders: list[Path] = []

    def folder(self, path: Path) -> Path:
        """The first of a variant's folders that is new, or whose runs read what is there now."""
        try:
            record = json.loads((path / RECORD).read_bytes())
            same = record["digest"] == self._digest(record["names"])
        except (OSError, ValueError, LookupError, TypeError):
            same = not path.exists()
        if not same:
            label, _, last = path.name.rpartition("-")
            return self.folder(path.with_name(f"{label}-{digest(last)}"))
        self.folders.append(path)
        return path

    def _digest(self, names: list[str]) -> str:
        self.values |= {name: _value(name) for name in names if name not in self.values}
        return digest([repr(self.values[name]) for name in names])

    def unknown(self, names: Iterable[str]) -> list[str]:
        """What lies in a run's own folder, as a logger's files do, is no input."""
        new = (name for name in names if name not in self.values)
        return [name for name in new if set(Path(name).absolute().parents).isdisjoint(self.folders)]

    def save(self, more: Iterable[str], since: float = math.inf) -> None:
        """Only one digest of all values is stored, since a variable may be a secret.

        A new file that was modified after the time ``since`` counts as changed: a run may have read it before.
        """
        for name in self.unknown(more):
            modified = os.path.exists(name) and Path(name).stat().st_mtime > since  # noqa: PTH110 - It never raises.
            self.values[name] = ... if modified else _value(name)
        names = sorted(self.values)
        text = json.dumps({"names": names, "digest": self._digest(names)}, indent=1)
        for folder in self.folders:
            with writing(folder):
                folder.mkdir(exist_ok=True)
            write_text(folder / RECORD, text + "\n")

    def mark_changed(self) -> list[str]:
        """Those that differ from when they were first seen. The runs may have read either, so none is used again."""
        if changed := [name for name, value in self.values.items() if _value(name) != value]:
            self.values[changed[0]] = ...
            self.save(())
        return changed
