"""Keeps the files that came with someone else's run from being imported, by whatever route."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from rlframe.errors import InputError
from rlframe.machine import user_path
from rlframe.wiring import registry


class _Guard:
    """An import hook that finds nothing itself, and refuses what Python would find in ``folder``."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> None:
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # A folder without __init__.py runs nothing.
            return
        file = Path(spec.origin)
        # A package that has the run within it came with the run, as a sweep's folder does.
        packages = file.parents[: name.count(".") + (spec.submodule_search_locations is not None)]
        folder = next((one for one in map(Path.resolve, packages[::-1]) if one in self.folder.parents), self.folder)
        for origin in file.resolve(), file.parent.resolve() / file.name:  # A link may lead in, or out.
            if origin.is_relative_to(folder) and not any(map(origin.is_relative_to, self._trusted(name, folder))):
                raise InputError(
                    f"{name} would be imported from the run's own folder; if you trust {origin}, "
                    f"pass --plugin {name}, or import it first"
                )

    def _trusted(self, name: str, folder: Path) -> Iterator[Path]:
        """What the user installed or imported. A policy file may well lie in a project's folder, or at home."""
        sites = [Path(one) for one in (*site.getsitepackages(), site.getusersitepackages())]
        editable = [one / line for one in sites for pth in one.glob("*.pth") for line in pth.read_text().splitlines()]
        package = getattr(sys.modules.get(name.partition(".")[0]), "__file__", None)
        places = [Path(sysconfig.get_path("stdlib")), *sites, *editable, *([Path(package).parent] if package else [])]
        places += [Path(source) for source in registry.added_sources() if source.endswith(".py")]
        return (place for place in map(Path.resolve, places) if place.is_relative_to(folder))


@contextmanager
def distrusting(*folders: Path) -> Iterator[None]:
    sweeps = [one for folder in folders for one in folder.resolve().parents[:2] if (one / "sweep.json").exists()]
    guards = [_Guard(folder) for folder in {*folders, *sweeps}]
    sys.meta_path[:0] = guards
    try:
        yield
    finally:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in guards]


def distrusted() -> list[Path]:
    """The folders that are guarded now, for a worker process to guard too."""
    return [finder.folder for finder in sys.meta_path if isinstance(finder, _Guard)]


def runs_beside(config: object) -> list[Path]:
    """The folder of a config file that is a run's own."""
    if not (isinstance(config, str | os.PathLike) and os.path.isfile(file := user_path(config))):  # noqa: PTH113
        return []
    return [record.parent for record in file.parent.glob("run.json")]
