"""``metrics.csv``, and the running means that become its rows."""

import csv
import io
import logging
import math
import re
from collections.abc import Mapping
from pathlib import Path

from rlframe.errors import InputError
from rlframe.interfaces.state import Stateful
from rlframe.run.envs import NotFinite
from rlframe.run.files import sync, write_text, writing

Row = dict[str, float]
FIRST_COLUMNS = ("step", "episodes", "seconds", "return", "length", "eval_return")
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


class Tally(Stateful):
    """Means of what was reported since the last row."""

    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}

    def add(self, metrics: Mapping[str, float], count: int = 1) -> None:
        """Each value is the sum of ``count`` measurements."""
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise NotFinite(f"the agent's {name} is {value}")
            total = self.totals.get(name) or self.totals.setdefault(name, [0.0, 0])
            total[0] += float(value)
            total[1] += count

    def drain(self) -> Row:
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}


class Reports(Stateful):
    """The loop's, the agent's and the env's figures, kept apart. A name that is taken becomes ``env_NAME``."""

    def __init__(self) -> None:
        self.own, self.agent, self.env = Tally(), Tally(), Tally()
        self.agent_names: list[str] = []
        self.env_names: list[str] = []

    def drain(self, file: "MetricsFile") -> Row:
        agent, env = self.agent.drain(), self.env.drain()
        for name in [name for name in agent if name not in self.agent_names]:
            if name in self.env_names and name not in FIRST_COLUMNS:  # The env reported it before the first update.
                file.rename(name, f"env_{name}")
            self.agent_names.append(name)
        self.env_names += [name for name in env if name not in self.env_names]
        row = {f"agent_{name}" if name in FIRST_COLUMNS else name: value for name, value in agent.items()}
        taken = (*FIRST_COLUMNS, *self.agent_names)
        return row | self.own.drain() | {f"env_{name}" if name in taken else name: one for name, one in env.items()}


class MetricsFile:
    """Rows are appended. Only a new column, or a resume, rewrites the file."""

    def __init__(self, path: Path, rows: int = 0, step: int = 0) -> None:
        """A checkpoint knew of so many ``rows``, up to ``step``. Those after them will be computed again."""
        self.path, self.columns = path, list(FIRST_COLUMNS)
        kept = [row for row in read_metrics(path) if row["step"] <= step] if rows and path.exists() else []
        if len(kept) < rows:
            message = "%s has lost %d of its %d rows, which cannot be computed again; the run goes on without them"
            logging.getLogger("rlframe").warning(message, path, rows - len(kept), rows)
        self._rewrite(kept)

    def rename(self, old: str, new: str) -> None:
        self.columns = [name for name in self.columns if name != old]
        self._rewrite(
            [{new if key == old else key: cell for key, cell in row.items()} for row in read_metrics(self.path)]
        )

    def append(self, row: Row) -> None:
        if not row.keys() <= set(self.columns):
            self._rewrite([*read_metrics(self.path), row])
            return
        with writing(self.path), self.path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self.columns, lineterminator="\n").writerow(row)
        self.rows += 1

    def sync(self) -> None:
        with writing(self.path):
            sync(self.path)

    def _rewrite(self, rows: list[Row]) -> None:
        self.columns = list(dict.fromkeys([*self.columns, *(name for row in rows for name in row)]))
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, lineterminator="\n")
        writer.writerow({name: as_text(name) for name in self.columns})
        writer.writerows(rows)
        write_text(self.path, text.getvalue())
        self.rows: int = len(rows)


def read_metrics(path: Path) -> list[Row]:
    """The whole rows, each without its empty cells. A last line that is still being written is left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        header, *lines = [line for line in csv.reader(io.StringIO(text)) if any(line)] or [["step"]]
        if lines and not text.endswith("\n") and len(lines[-1]) < len(header):
            lines.pop()
        names = [name[1:] if name.startswith("'") and _FORMULA.match(name) else name for name in header]
        rows = [{name: _number(cell) for name, cell in zip(names, line, strict=False) if cell} for line in lines]
        if any("step" not in row for row in rows) or any(len(line) > len(names) for line in lines):
            raise ValueError("a row has no step, or more cells than the header")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not a table of metrics ({error}); restore it or move it away") from error
    return rows


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe first."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _number(cell: str) -> float:
    return int(cell) if cell.removeprefix("-").isdecimal() else float(cell)
