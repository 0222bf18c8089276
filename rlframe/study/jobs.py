"""One run as a task for a launcher: what travels to the worker, and what comes back."""

import re
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from filelock import FileLock

from rlframe.errors import InputError, Problem, RunError
from rlframe.interfaces.state import State
from rlframe.run import api
from rlframe.run.config import RunConfig
from rlframe.run.factory import MakeEnv
from rlframe.run.files import atomic, writing
from rlframe.run.folder import RunFolder
from rlframe.run.identity import code_identity, mentioned_files
from rlframe.run.processes import Code
from rlframe.study.inputs import recorded, suspect
from rlframe.study.pool import GRACE_SECONDS
from rlframe.wiring.config import load_config
from rlframe.wiring.documents import escaped

Files = dict[str, bytes]
"""Content by path within a run folder."""

_PART = r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*"
_FIRST = ("run.json", "config.yaml", "metrics.csv", "checkpoints")
_first_attributes: WeakKeyDictionary[type, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class JobResult:
    result: State | None = None
    """The score, steps and seconds of a run that finished."""
    error: str = ""
    trace: str = ""
    problems: list[Problem] = field(default_factory=list)
    """What was refused, if the error was bad input."""
    files: Files = field(default_factory=dict)
    read: list[str] = field(default_factory=list)
    """The names of its inputs."""


@dataclass(frozen=True)
class Job:
    config: State
    code: Code
    identity: str | None
    """Of the code, when the sweep began."""
    folder: Path | None
    """None where the worker does not see the caller's disk. It then trains in a folder of its own."""
    files: Files = field(default_factory=dict)
    """That folder's first content: the run so far."""

    def check(self) -> JobResult:
        """Make the envs, the agent and the loggers, and train nothing."""
        with self._workplace() as scratch:
            return _attempt(lambda: api.rehearse(*self._loaded(scratch)))

    def train(self) -> JobResult:
        with self._workplace() as scratch:
            if scratch is None:
                return _attempt(lambda: self._train(self.folder, None))
            run = scratch / "run"
            unpack(self.files, run)
            return replace(_attempt(lambda: self._train(run, scratch)), files=pack(run))

    @contextmanager
    def _workplace(self) -> Iterator[Path | None]:
        if self.folder:
            yield None
        else:
            with tempfile.TemporaryDirectory(prefix="rlframe-") as scratch:
                yield Path(scratch)

    def _loaded(self, scratch: Path | None, out: Path | None = None) -> tuple[RunConfig, MakeEnv | None]:
        env = self.code.install(scratch)
        _reset_script_classes()
        config = load_config(RunConfig, escaped(self.config | {"out": out and str(out)}))
        if self.identity and code_identity(config, env) != self.identity:
            raise InputError(
                "the code is not that with which the sweep began: a file was edited, a file that the settings name "
                "has changed, or the worker has other packages"
            )
        return config, env

    def _train(self, path: Any, scratch: Path | None) -> State:
        folder, (config, env) = RunFolder(path), self._loaded(scratch, path)
        mentioned = mentioned_files(config, env)
        if folder.config.exists():
            with FileLock(folder.path / ".lock", timeout=GRACE_SECONDS):
                pass  # The worker of a sweep that was just killed may still be saving.
            run = api.resume(path, env=env, progress=False)
        else:
            run = api.train(config, env=env, progress=False)
        suspect(mentioned)
        assert run.evaluation
        return {"score": run.evaluation.mean_return, "steps": run.steps, "seconds": run.seconds}


def _reset_script_classes() -> None:
    """Delete what earlier runs in this worker added to the classes of the caller's script, such as a cache.

    cloudpickle reuses a class that it has loaded before, and restores only the attributes that the caller's had.
    """
    waiting: list[type] = [object]
    classes: dict[int, type] = {}  # By id, since a metaclass can make its classes unhashable.
    while waiting:
        children: list[type] = type.__subclasses__(waiting.pop())
        found = {id(one): one for one in children if id(one) not in classes}
        classes |= found
        waiting += found.values()
    for one in classes.values():
        if vars(one).get("__module__") == "__main__":
            for name in vars(one).keys() - _first_attributes.setdefault(one, set(vars(one))):
                if not name.startswith("__"):
                    delattr(one, name)


def _attempt(work: Callable[[], State | None]) -> JobResult:
    with recorded() as read:
        try:
            outcome = JobResult(work())
        except InputError as error:
            outcome = JobResult(error=str(error), problems=error.problems)
        except RunError as error:
            outcome = JobResult(error=str(error).partition("; what was learned is saved")[0], trace=error.trace)
        except (Exception, SystemExit) as error:
            outcome = JobResult(error=f"{type(error).__name__}: {error}", trace=traceback.format_exc())
    return replace(outcome, read=read)


def pack(folder: Path) -> Files:
    """Locks, unfinished files and links stay behind."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if not path.is_symlink()}
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file() and _is_plain(name)}


def unpack(files: Files, folder: Path) -> None:
    """The order leaves a run that can be resumed, wherever the writing is cut off."""
    for name in files:
        if not (_is_plain(name) and (folder / name).resolve().is_relative_to(folder.resolve())):
            raise RunError(f"the worker sent the file {name!r:.80}, which is not within the run's folder")
    for name in sorted(files, key=lambda name: (*(not name.startswith(first) for first in _FIRST), name)):
        with writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic(folder / name) as partial:
            partial.write_bytes(files[name])


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(f"{_PART}(/{_PART})*", name))
