"""A sweep as it stands on the disk: its runs, its variants, and how they compare."""

from __future__ import annotations

import itertools
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlframe.errors import InputError
from rlframe.interfaces.records import Array
from rlframe.run.folder import RunFolder
from rlframe.run.metrics import Row, read_metrics
from rlframe.study import names, statistics
from rlframe.study.statistics import CONFIDENCE, MIN_SEEDS, Estimate
from rlframe.study.sweep_folder import PlannedVariant, SweepFolder, read_error, read_result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL_PAIRS_UP_TO = 5
LEADERS = 10
"""How many of an env's variants are drawn and compared."""


def read_columns(run: Path) -> dict[str, Array]:
    """The metrics so far, with NaN for empty cells."""
    path = RunFolder(run).metrics
    rows: list[Row] = read_metrics(path) if path.exists() else []
    columns = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in columns}


@dataclass(frozen=True, eq=False)
class SweepRun:
    path: Path
    seed: int
    threshold: float | None
    score: float | None = None
    """The last evaluation's mean return, if the run finished."""
    steps: int | None = None
    seconds: float | None = None
    error: str | None = None

    @property
    def status(self) -> str:
        return "finished" if self.score is not None else "unfinished" if self.error is None else "failed"

    @cached_property
    def columns(self) -> dict[str, Array]:
        return read_columns(self.path)

    def to_threshold(self, unit: str) -> float | None:
        """The ``step`` or the ``seconds`` of the first evaluation at or above the threshold."""
        if self.threshold is None or not {unit, "eval_return"} <= self.columns.keys():
            return None
        reached = self.columns[unit][self.columns["eval_return"] >= self.threshold]
        return None if not len(reached) else int(reached[0]) if unit == "step" else float(reached[0])


@dataclass(frozen=True, eq=False)
class Variant:
    plan: PlannedVariant
    runs: list[SweepRun]

    @property
    def overrides(self) -> dict[str, Any]:
        return self.plan.overrides

    @property
    def label(self) -> str:
        return names.label(self.overrides) or names.printable(self.plan.agent)

    @cached_property
    def scores(self) -> list[float]:
        """Of the runs that finished."""
        return [run.score for run in self.runs if run.score is not None]

    @cached_property
    def estimate(self) -> Estimate:
        return statistics.interquartile_mean(self.scores) if self.scores else Estimate(None, None, None)

    @property
    def iqm(self) -> float | None:
        value: float | None = self.estimate.value
        return value

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.estimate.low, self.estimate.high) if self.scores else None

    def count(self, status: str) -> int:
        return sum(run.status == status for run in self.runs)

    @property
    def reached(self) -> int:
        return sum(run.to_threshold("step") is not None for run in self.runs)

    def to_threshold(self, unit: str) -> float | None:
        """The median over all runs, failed ones too; None if fewer than half got there."""
        return statistics.censored_median([run.to_threshold(unit) for run in self.runs])

    @property
    def caveat(self) -> str:
        """Why its figures cannot be taken at face value, if they cannot."""
        words = [f"{self.count(status)} {status.upper()}" for status in ("failed", "unfinished") if self.count(status)]
        return ", ".join(words + ["too few seeds"] * (0 < len(self.scores) < MIN_SEEDS))

    def __repr__(self) -> str:
        return f"<Variant {self.label}: IQM {self.iqm}, {len(self.scores)} of {len(self.runs)} runs finished>"


@dataclass(frozen=True)
class Comparison:
    one: Variant
    other: Variant
    chance: Estimate
    """That a run of ``one`` beats a run of ``other``."""
    p_value: float
    """Multiplied by the number of pairs among the env's variants (Bonferroni)."""

    @property
    def verdict(self) -> str:
        pair = self.one, self.other
        if any(len(variant.scores) < len(variant.runs) for variant in pair):
            return "no verdict: runs are missing"
        if any(len(variant.scores) < MIN_SEEDS for variant in pair):
            return "too few seeds to tell"
        if self.p_value >= 1 - CONFIDENCE:
            return "no clear difference"
        return f"{pair[self.chance.value < 0.5].label} is better"


@dataclass(frozen=True, eq=False)
class Sweep(os.PathLike[str]):
    path: Path
    variants: list[Variant]
    """In the order of the grid."""

    @property
    def runs(self) -> list[SweepRun]:
        return [run for variant in self.variants for run in variant.runs]

    @property
    def failures(self) -> list[SweepRun]:
        return [run for run in self.runs if run.status == "failed"]

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @cached_property
    def by_env(self) -> dict[str, list[Variant]]:
        """Best first. Returns in different envs have different units, so they are never ranked together."""
        groups: dict[str, list[Variant]] = {variant.plan.env: [] for variant in self.variants}
        for variant in sorted(self.variants, key=lambda one: math.inf if one.iqm is None else -one.iqm):
            groups[variant.plan.env].append(variant)
        return groups

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Within each env: every pair of a few variants, or else the best against the other leaders."""
        pairs: list[tuple[Variant, Variant]] = []
        for group in self.by_env.values():
            scored = [variant for variant in group[:LEADERS] if variant.scores]
            few = len(scored) <= ALL_PAIRS_UP_TO
            pairs += itertools.combinations(scored, 2) if few else itertools.product(scored[:1], scored[1:])
        return [self.compare(*pair) for pair in pairs]

    def compare(self, one: Variant, other: Variant) -> Comparison:
        if not (one.scores and other.scores):
            raise InputError("a variant without a finished run cannot be compared")
        pairs = max(math.comb(len(self.by_env[one.plan.env]), 2), 1)
        corrected = min(statistics.p_value(one.scores, other.scores) * pairs, 1.0)
        return Comparison(one, other, statistics.chance_to_beat(one.scores, other.scores), corrected)

    def figure(self, env: str | None = None) -> Figure:
        """The report's figure; by default the first env's."""
        from rlframe.study.figures import sweep_figure

        return sweep_figure(self, env or next(iter(self.by_env)))

    def write_report(self) -> Path:
        """Write the two CSV files and the HTML report, and return the report's path."""
        from rlframe.study.report import write_report

        write_report(self)
        return self.report

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        from rlframe.study.tables import terminal_table

        return terminal_table(self)

    def __repr__(self) -> str:
        return f"<Sweep {self.path}: {len(self.variants)} variants, {len(self.runs)} runs, {len(self.failures)} failed>"


def load_sweep(path: str | os.PathLike[str], *, threshold: float | None = None) -> Sweep:
    """Read a sweep, finished or not. ``threshold`` replaces the one that it was run with."""
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(("threshold", "should be a finite number"))
    folder, variants = SweepFolder(path), []
    for planned in folder.read_plan().variants:
        plan = planned if threshold is None else planned.model_copy(update={"threshold": threshold})
        variants.append(Variant(plan, [_run(folder.run(plan, seed), seed, plan.threshold) for seed in plan.seeds]))
    return Sweep(folder.path, variants)


def _run(path: Path, seed: int, threshold: float | None) -> SweepRun:
    if result := read_result(path):
        return SweepRun(path, seed, threshold, result.score, result.steps, result.seconds)
    return SweepRun(path, seed, threshold, error=read_error(path))
