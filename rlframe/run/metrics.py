"""``metrics.csv``, and the running means that become its rows."""

import csv
import io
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


class MetricsFile:
    """Rows are appended. Only a new column, or a resume, rewrites the file."""

    def __init__(self, path: Path, rows: int = 0) -> None:
        """Keep the first ``rows`` rows: those after them will be computed again."""
        self.path, self.columns = path, list(FIRST_COLUMNS)
        self._rewrite(read_metrics(path)[:rows] if rows and path.exists() else [])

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
        writer.writeheader()
        writer.writerows(rows)
        write_text(self.path, text.getvalue())
        self.rows: int = len(rows)


def read_metrics(path: Path) -> list[Row]:
    """The whole rows, each without its empty cells. A last line that is still being written is left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
        return [{name: _number(cell) for name, cell in row.items() if cell} for row in rows]
    except (OSError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of metrics ({error}); restore it or move it away") from error


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe first."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _number(cell: str) -> float:
    return int(cell) if cell.removeprefix("-").isdecimal() else float(cell)
