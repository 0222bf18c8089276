"""The sweep folder: its plan, and how each of its runs ended."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rlframe.errors import InputError
from rlframe.paths import user_path
from rlframe.run import store
from rlframe.run.files import write_text, writing
from rlframe.run.folder import RunFolder

RESULT, ERROR = "result.json", "error.txt"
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


class Plan(_Record):
    format: int = store.FORMAT
    variants: list[PlannedVariant] = Field(min_length=1)
    plugins: dict[str, str]
    """A digest of each ``--plugin`` file, by its name."""


class Result(_Record):
    score: float
    steps: int
    seconds: float


class SweepFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path).absolute()
        self.plan = self.path / "sweep.json"

    def run(self, variant: PlannedVariant, seed: int) -> Path:
        return self.path / variant.folder / f"seed-{seed}"

    def continuing(self, plan: Plan) -> Plan:
        """The plan in the folders that its variants have already. A name ends in a digest, but begins with a label."""
        names = {path.name for path in self.path.glob("*-*") if re.match(_FOLDER, path.name)}
        by_digest = {name.rpartition("-")[2]: name for name in sorted(names)}
        variants = []
        for one in plan.variants:
            name = one.folder if one.folder in names else by_digest.get(one.folder.rpartition("-")[2], one.folder)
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
        return plan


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
