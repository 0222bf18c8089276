"""A sweep as it stands on the disk: its runs, its variants, and how they compare."""

from __future__ import annotations

import itertools
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from rlframe.errors import InputError, unknown
from rlframe.interfaces.records import Array
from rlframe.run.folder import RunFolder
from rlframe.run.metrics import Row, read_metrics
from rlframe.study import names, statistics
from rlframe.study.significance import LEVEL, Family
from rlframe.study.statistics import Estimate
from rlframe.study.sweep_folder import REPORT, PlannedVariant, SweepFolder, read_error, read_result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL_PAIRS_UP_TO = 5
LEADERS = 10
"""How many of an env's variants are drawn and compared."""

Measure = Literal["score", "area"]
"""A run's last evaluation, or the area under the curve of all its evaluations."""
MEASURES: tuple[Measure, ...] = get_args(Measure)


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
    plan: PlannedVariant
    score: float | None = None
    """The last evaluation's mean return, if the run finished."""
    steps: int | None = None
    seconds: float | None = None
    error: str | None = None

    @property
    def status(self) -> str:
        return "finished" if self.score is not None else "unfinished" if self.error is None else "failed"

    @property
    def is_repeat(self) -> bool:
        """Whether it takes the place of a run that was changed outside the sweep."""
        return self.path.name != f"seed-{self.seed}"

    @cached_property
    def columns(self) -> dict[str, Array]:
        return read_columns(self.path)

    @cached_property
    def area(self) -> float | None:
        """The mean evaluation return over the whole budget, if the run finished and its metrics reach its end."""
        if self.score is None or not {"step", "eval_return"} <= self.columns.keys():
            return None
        evaluated = np.isfinite(self.columns["eval_return"])
        steps, returns = self.columns["step"][evaluated], self.columns["eval_return"][evaluated]
        if steps[-1:].tolist() != [self.steps]:
            return None
        return statistics.area_under_curve(steps, returns, self.plan.steps, self.plan.eval_every)

    def to_threshold(self, unit: str) -> float | None:
        """The ``step`` or the ``seconds`` of the first evaluation at or above the threshold."""
        if self.plan.threshold is None or not {unit, "eval_return"} <= self.columns.keys():
            return None
        reached = self.columns[unit][self.columns["eval_return"] >= self.plan.threshold]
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
    def areas(self) -> list[float]:
        return [run.area for run in self.runs if run.area is not None]

    def values(self, measure: Measure) -> list[float]:
        return self.scores if measure == "score" else self.areas

    @cached_property
    def estimates(self) -> dict[Measure, Estimate]:
        """The interquartile means."""
        found = {measure: self.values(measure) for measure in MEASURES}
        return {key: statistics.interquartile_mean(one) if one else Estimate(None) for key, one in found.items()}

    @property
    def iqm(self) -> float | None:
        value: float | None = self.estimates["score"].value
        return value

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of the IQM; None with too few seeds."""
        _, low, high = self.estimates["score"]
        return None if low is None else (low, high)

    @property
    def area(self) -> float | None:
        """The IQM of the runs' areas."""
        value: float | None = self.estimates["area"].value
        return value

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
        without_curve = len(self.scores) - len(self.areas)
        return ", ".join(words + [f"{without_curve} WITHOUT A CURVE"] * bool(without_curve))

    def __repr__(self) -> str:
        return f"<Variant {self.label}: IQM {self.iqm}, {len(self.scores)} of {len(self.runs)} runs finished>"


@dataclass(frozen=True)
class Comparison:
    one: Variant
    other: Variant
    measure: Measure
    chance: Estimate
    """That a run of ``one`` beats a run of ``other``."""
    p_value: float
    """Corrected for all comparisons that the sweep allows. It is 1 where the two cannot be compared."""
    verdict: str


def _obstacle(one: Variant, other: Variant, measure: Measure) -> str:
    """Why the two cannot be compared, if they cannot."""
    if one.plan.env != other.plan.env:
        return "the envs differ"
    if any(len(variant.values(measure)) < len(variant.runs) for variant in (one, other)):
        return "runs are missing"
    if measure == "area" and (one.plan.steps, one.plan.eval_every) != (other.plan.steps, other.plan.eval_every):
        return "evaluated at different steps"
    return ""


def _ranked(variants: list[Variant], measure: Measure) -> list[Variant]:
    return sorted(variants, key=lambda one: -one.estimates[measure].value if one.values(measure) else math.inf)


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
        return self.path / REPORT

    @cached_property
    def by_env(self) -> dict[str, list[Variant]]:
        """Best first. Returns in different envs have different units, so they are never ranked together."""
        groups: dict[str, list[Variant]] = {variant.plan.env: [] for variant in self.variants}
        for variant in _ranked(_ranked(self.variants, "area"), "score"):
            groups[variant.plan.env].append(variant)
        return groups

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """By final score, within each env: every pair of a few variants, or else the best against the other leaders."""
        return self._compare_leaders("score")

    @cached_property
    def area_comparisons(self) -> list[Comparison]:
        """The same by the area under the curve."""
        return self._compare_leaders("area")

    def _compare_leaders(self, measure: Measure) -> list[Comparison]:
        pairs: list[tuple[Variant, Variant]] = []
        for group in self.by_env.values():
            scored = [variant for variant in _ranked(group, measure)[:LEADERS] if variant.values(measure)]
            few = len(scored) <= ALL_PAIRS_UP_TO
            pairs += itertools.combinations(scored, 2) if few else itertools.product(scored[:1], scored[1:])
        return [self.compare(one, other, measure) for one, other in pairs]

    def compare(self, one: Variant, other: Variant, measure: Measure = "score") -> Comparison:
        if measure not in MEASURES:
            raise InputError(("measure", unknown("measure", measure, MEASURES)))
        if not (one.values(measure) and other.values(measure)):
            raise InputError("a variant without a finished run cannot be compared")
        chance = statistics.chance_to_beat(one.values(measure), other.values(measure))
        if obstacle := _obstacle(one, other, measure) or "it is the same variant" * (one is other):
            return Comparison(one, other, measure, chance, 1.0, f"no verdict: {obstacle}")
        rivals, family = self.by_env[one.plan.env], self._families[one.plan.env, measure]
        peers = [index for index, rival in enumerate(rivals) if not _obstacle(one, rival, measure)]
        p_value = float(family.p_value(rivals.index(one), rivals.index(other), peers))
        if p_value < LEVEL:
            verdict = f"{(one if chance.value > 0.5 else other).label} is better"
        elif min(len(one.runs), len(other.runs)) < family.seeds_needed:
            verdict = f"too few seeds to tell: it takes {family.seeds_needed}"
        elif chance.value in (0, 1):
            verdict = f"no overlap, but too few seeds to be sure: it takes {family.seeds_enough}"
        else:
            verdict = "no clear difference"
        return Comparison(one, other, measure, chance, p_value, verdict)

    @cached_property
    def _families(self) -> dict[tuple[str, Measure], Family]:
        groups = {(env, measure): one for env, one in self.by_env.items() for measure in MEASURES if len(one) > 1}
        return {key: Family([one.values(key[1]) for one in group], len(groups)) for key, group in groups.items()}

    @property
    def seeds_needed(self) -> int:
        """The fewest at which every env's comparisons can get a verdict."""
        return max((family.seeds_needed for family in self._families.values()), default=1)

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
        variants.append(Variant(plan, [_run(folder.run(plan, seed), seed, plan) for seed in plan.seeds]))
    return Sweep(folder.path, variants)


def _run(path: Path, seed: int, plan: PlannedVariant) -> SweepRun:
    if result := read_result(path):
        return SweepRun(path, seed, plan, result.score, result.steps, result.seconds)
    return SweepRun(path, seed, plan, error=read_error(path))
