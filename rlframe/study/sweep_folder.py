"""The sweep folder: its plan, and how each of its runs ended."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rlframe.errors import InputError
from rlframe.machine import user_path
from rlframe.run import store
from rlframe.run.files import write_text, writing
from rlframe.run.folder import RunFolder
from rlframe.study.grid import digest
from rlframe.study.inputs import Inputs
from rlframe.wiring.documents import read_document
from rlframe.wiring.interpolation import interpolate

RESULT, ERROR = "result.json", "error.txt"
REPORT, SUMMARY, RUNS = "report.html", "summary.csv", "runs.csv"
_FOLDER = r"^\w[\w.-]*$"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, ser_json_inf_nan="constants")


class PlannedVariant(_Record):
    overrides: dict[str, Any]
    folder: str = Field(pattern=_FOLDER)
    seeds: list[int] = Field(min_length=1)
    env: str
    agent: str
    steps: int
    episodes: int
    eval_every: int = 0
    threshold: float | None
    settings: str = ""
    """The digest of its runs' config, with the seed set to 0."""
    code: str | None = None
    """Their ``code_identity``, if it is known."""


class Plan(_Record):
    format: int = store.FORMAT
    variants: list[PlannedVariant] = Field(min_length=1)


class Result(_Record):
    score: float
    steps: int
    seconds: float


class SweepFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path).absolute()
        self.plan = self.path / "sweep.json"
        self._configs: dict[str, tuple[dict[str, Any], str]] = {}

    def run(self, variant: PlannedVariant, seed: int) -> Path:
        """The first of ``seed-N``, ``seed-N-2`` and so on that holds this very run, or no run yet.

        A run that was resumed by hand with other settings or code is passed over, and never touched again.
        """
        names = itertools.chain([f"seed-{seed}"], (f"seed-{seed}-{attempt}" for attempt in itertools.count(2)))
        paths = (self.path / variant.folder / name for name in names)
        return next(path for path in paths if self._is_as_planned(RunFolder(path), variant, seed))

    def _is_as_planned(self, run: RunFolder, variant: PlannedVariant, seed: int) -> bool:
        if not any(path.exists() for path in (run.config, run.metrics, run.checkpoints, run.path / RESULT)):
            return True
        try:
            record, (_, settings) = run.read_record(), self._config(run, seed)
        except (InputError, OSError, ValueError):
            return False
        return (settings, record.get("code")) == (variant.settings, variant.code) and not record.get("changed")

    def _config(self, run: RunFolder, seed: int) -> tuple[dict[str, Any], str]:
        """With the seed set to 0, and its digest. YAML is slow to parse, so that is done once for all seeds."""
        before, line, after = run.config.read_text("utf-8").partition(f"\nseed: {seed}\n")
        if not line:
            raise InputError(f"{run.config} is not of the seed {seed}")
        if (text := f"{before}\n{after}") not in self._configs:
            config = interpolate(read_document(run.config)) | {"seed": 0}
            self._configs[text] = config, digest(config)
        return self._configs[text]

    def continuing(self, plan: Plan, inputs: Inputs) -> Plan:
        """The plan in the folders that its variants have already. A name ends in a digest, but begins with a label."""
        names = {path.name for path in self.path.glob("*-*") if re.match(_FOLDER, path.name)}
        by_digest = {name.rpartition("-")[2]: name for name in sorted(names)}
        variants = []
        for one in plan.variants:
            name = one.folder if one.folder in names else by_digest.get(one.folder.rpartition("-")[2], one.folder)
            name = inputs.folder(self.path / name).name
            variants.append(one.model_copy(update={"folder": name}))
        return plan.model_copy(update={"variants": variants})

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.path / ".lock", blocking=False))
            except TimeoutError:
                raise InputError(f"another process is running the sweep in {self.path}") from None
            except OSError as error:
                raise InputError(("out", f"cannot use the folder {self.path}: {error.strerror}")) from error
            if RunFolder(self.path).record.exists():
                raise InputError(("out", f"{self.path} holds a single run; choose another folder"))
            yield

    def keep_earlier_report(self, plan: Plan) -> Path | None:
        """Copy the plan and the report that ``plan`` replaces, if their code differs: no command gives them again."""
        try:
            earlier = self.read_plan()
        except InputError:
            return None
        codes = {variant.code for variant in plan.variants} - {None}
        folders = {variant.folder for variant in plan.variants}
        if all(variant.code in codes or variant.folder in folders for variant in earlier.variants):
            return None
        copy = self.path / f"earlier-{digest(earlier.model_dump_json())}"
        with writing(copy):
            copy.mkdir(exist_ok=True)
            for path in filter(Path.exists, (self.path / name for name in (self.plan.name, REPORT, SUMMARY, RUNS))):
                shutil.copyfile(path, copy / path.name)
        return copy

    def write_plan(self, plan: Plan) -> None:
        write_text(self.plan, plan.model_dump_json(indent=1) + "\n")

    def read_plan(self) -> Plan:
        try:
            plan = Plan.model_validate_json(self.plan.read_bytes())
        except OSError as error:
            raise InputError(f"{self.path} holds no sweep: {self.plan.name}: {error.strerror}") from None
        except ValidationError as error:
            raise InputError(f"{self.plan} is damaged: {error.errors()[0]['msg']}") from None
        store.check_format(self.plan, plan.format)
        return plan.model_copy(update={"variants": [self._migrated(variant) for variant in plan.variants]})

    def _migrated(self, variant: PlannedVariant) -> PlannedVariant:
        """The first release recorded no code, named a folder by the settings alone, and left out ``eval_every``."""
        if variant.settings:
            return variant
        variant = variant.model_copy(update={"settings": variant.folder.rpartition("-")[2]})
        for seed in variant.seeds:
            if (run := RunFolder(self.run(variant, seed))).config.exists():
                return variant.model_copy(update={"eval_every": self._config(run, seed)[0]["eval"]["every"]})
        return variant


def read_result(run: Path) -> Result | None:
    """None unless the run has finished. Resuming a finished run gives its result again, so damage costs nothing."""
    try:
        return Result.model_validate_json((run / RESULT).read_bytes())
    except (OSError, ValidationError):
        return None


def read_error(run: Path) -> str | None:
    """The first line is the message. The traceback follows it."""
    return (run / ERROR).read_text("utf-8", "replace").partition("\n")[0] if (run / ERROR).exists() else None


def write_ending(run: Path, name: str, text: str) -> None:
    with writing(run):
        run.mkdir(parents=True, exist_ok=True)
    write_text(run / name, text)
