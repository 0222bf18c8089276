"""The run folder: its files, its lock and its checkpoints."""

import itertools
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from rlframe.errors import InputError
from rlframe.interfaces.state import State
from rlframe.machine import user_path
from rlframe.run import store
from rlframe.run.config import RunConfig
from rlframe.run.files import write_text, writing
from rlframe.run.provenance import PLUGIN_FIELDS, with_same_plugins
from rlframe.wiring.documents import read_document, write_document
from rlframe.wiring.interpolation import interpolate
from rlframe.wiring.registry import name_of

log = logging.getLogger("rlframe")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path).absolute()
        self.config = self.path / "config.yaml"
        self.record = self.path / "run.json"
        self.metrics = self.path / "metrics.csv"
        self.policy = self.path / "policy.safetensors"
        self.best = self.path / "best.safetensors"
        self.checkpoints = self.path / "checkpoints"

    @classmethod
    def fresh(cls, config: RunConfig) -> Self:
        """A new, empty folder under ``runs/``."""
        words = name_of(type(config.agent)), config.env.id or "env", time.strftime("%Y%m%d-%H%M%S")
        name = re.sub(r"[^\w.-]+", "-", "-".join(words))
        for attempt in itertools.count(1):
            folder = cls(Path("runs", name if attempt == 1 else f"{name}-{attempt}"))
            with _as_bad_out(folder.path):
                folder.path.parent.mkdir(exist_ok=True)
                try:
                    folder.path.mkdir()
                    break
                except FileExistsError:
                    continue
        return folder

    def refuse_if_used(self) -> None:
        with _as_bad_out(self.path):
            if self.record.exists() and self.config.exists():
                raise InputError(("out", f"{self.path} already holds a run; choose another, or use `rlframe resume`"))
            for path in (self.config, self.metrics, self.policy, self.best, self.checkpoints):
                if path.exists():
                    raise InputError(("out", f"{self.path} already holds a {path.name}; choose another folder"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system releases the lock when the process ends, however it ends."""
        lock = FileLock(self.path / ".lock", blocking=False)
        with _as_bad_out(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                hint = f"if none is, as after a kill on a file system without locks, delete {lock.lock_file}"
                raise InputError(f"another process is training the run in {self.path}; {hint}") from None
        try:
            yield
        finally:
            lock.release()

    def write_settings(self, config: RunConfig, record: State) -> None:
        """``config.yaml`` comes last: once it is there, the run can be resumed."""
        write_text(self.record, json.dumps(record, indent=2) + "\n")
        write_text(self.config, write_document(config.stored()))

    def read_record(self) -> State:
        """What ``run.json`` holds. Runs of format 1 have no ``code``, ``factory`` or ``env`` in it."""
        if not (self.config.is_file() and self.record.is_file()):
            raise InputError(f"{self.path} holds no run: it has no {self.config.name} and {self.record.name}")
        try:
            record = dict(json.loads(self.record.read_bytes()))
            store.check_format(self.record, record.get("format"))
            record["plugins"] = [{key: one[key] for key in PLUGIN_FIELDS} for one in record["plugins"]]
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{self.record} is damaged: {error!r}") from error
        return record

    def read_config(self) -> State:
        """The stored config, not validated. Validation imports, so do it while ``distrusting`` the folder."""
        plugins = self.read_record()["plugins"]
        config = interpolate({key: value for key, value in read_document(self.config).items() if key != "out"})
        return dict(with_same_plugins(config, plugins))

    def write_checkpoint(self, step: int, state: State) -> Path:
        """The two newest are kept."""
        path = self.checkpoints / f"{step:015d}.safetensors"
        with writing(path):
            self.checkpoints.mkdir(exist_ok=True)
            store.save(path, "checkpoint", state)
            for old in self._saved()[:-2]:
                old.unlink()
        return path

    def read_checkpoint(self) -> State | None:
        """The newest whole checkpoint, or None if the run ended before its first."""
        for folder in (self.path, self.checkpoints):
            for partial in (*folder.glob(".tmp-*"), *folder.glob(".tmp??????")):  # Ours, and safetensors' own.
                if partial.is_file():
                    partial.unlink()
        damaged: dict[Path, store.Damaged] = {}
        for path in reversed(self._saved()):
            try:
                state = store.load(path, "checkpoint")
            except store.Damaged as error:
                damaged[path] = error
                continue
            for bad, reason in damaged.items():
                log.warning("%s; using the checkpoint before it, from step %s", reason, f"{state['step']:,}")
                bad.replace(bad.with_suffix(".damaged"))
            return state
        if damaged or self.policy.exists():
            advice = f"no whole checkpoint is left; `rlframe train {self.config}` starts again in a new folder"
            raise InputError(*map(str, damaged.values()), advice)
        return None

    def _saved(self) -> list[Path]:
        return sorted(self.checkpoints.glob("[0-9]" * 15 + ".safetensors"))


@contextmanager
def _as_bad_out(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(("out", f"cannot use the folder {path}: {error.strerror}")) from error
