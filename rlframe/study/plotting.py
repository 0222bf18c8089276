"""``plot``: any metric of runs and sweeps, finished or not."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from rlframe.errors import InputError, unknown
from rlframe.interfaces.records import Array
from rlframe.machine import user_path
from rlframe.run.files import atomic
from rlframe.run.folder import RunFolder
from rlframe.run.policy import RunPath
from rlframe.study import figures
from rlframe.study.names import printable
from rlframe.study.results import load_sweep, read_columns
from rlframe.study.statistics import band
from rlframe.study.sweep_folder import SweepFolder

DEFAULT_METRICS = ("return", "eval_return")
CLOCKS = ("step", "episodes", "seconds")
FORMATS = (".png", ".pdf", ".svg")
POINTS = 200
MAX_LINES = 40


class Line(NamedTuple):
    """A run, or a sweep's variant."""

    label: str
    metrics: set[str]
    series: Callable[[str, str], list[tuple[Array, Array]]]


def plot(
    *runs: RunPath, metric: str | Sequence[str] = (), x: str = "step", smooth: int = 1, out: RunPath | None = None
) -> Figure:
    """A panel for each metric, with a line for each run, and for each variant of a sweep its IQM and spread.

    ``smooth`` averages that many rows of each run, up to the present one. ``out`` is a PNG, PDF or SVG file.
    """
    lines = _lines([user_path(run).absolute() for run in runs])
    path = None if out is None else user_path(out)
    if path and (path.suffix.lower() not in FORMATS or not path.parent.is_dir()):
        raise InputError(("out", f"{path} should end in {' or '.join(FORMATS)}, in a folder that exists"))
    if x not in CLOCKS:
        raise InputError(("x", unknown("axis", x, CLOCKS)))
    if smooth < 1:
        raise InputError(("smooth", "should be at least 1"))
    known = {name for line in lines for name in line.metrics}
    metrics = [metric] if isinstance(metric, str) else list(metric) or list(DEFAULT_METRICS)
    # A young run may not have logged a metric yet, but these are sure to come.
    if known and (missing := [name for name in metrics if name not in (*known, *DEFAULT_METRICS, "length")]):
        raise InputError(*(("metric", unknown("metric", name, known)) for name in missing))
    with figures.styled():
        figure = _draw(lines, metrics, x, smooth)
        if path:
            with atomic(path) as partial_file:
                figure.savefig(partial_file, dpi=150)
    return figure


def _lines(paths: list[Path]) -> list[Line]:
    if not paths:
        raise InputError("name a run or a sweep to plot")
    lines, above = [], os.path.commonpath([path.parent for path in paths])
    for path in paths:
        name = printable(str(path.relative_to(above)))
        if SweepFolder(path).plan.exists():
            for variant in load_sweep(path).variants:
                metrics = {column for run in variant.runs for column in run.columns}
                label = f"{name}: {variant.label}" if len(paths) > 1 else variant.label
                lines.append(Line(label, metrics, partial(figures.variant_series, variant, finished=False)))
        elif RunFolder(path).config.exists() or RunFolder(path).metrics.exists():
            columns = read_columns(path)
            lines.append(Line(name, set(columns), partial(_run_series, columns)))
        else:
            raise InputError(f"{path} holds no run and no sweep")
    if len(lines) > MAX_LINES:
        raise InputError(f"that makes {len(lines):,} lines, and only {MAX_LINES} can be told apart; name single runs")
    return lines


def _run_series(columns: dict[str, Array], x: str, metric: str) -> list[tuple[Array, Array]]:
    return [found] if (found := figures.series(columns, x, metric)) else []


def _draw(lines: list[Line], metrics: list[str], x: str, smooth: int) -> Figure:
    across = min(len(metrics), 2)
    down = math.ceil(len(metrics) / across)
    figure = Figure((6.4 if across == 1 else 9.6, 3.4 * down), layout="constrained")
    for place, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(down, across, place)
        for index, line in enumerate(lines):
            if found := [(at, _trailing_mean(values, smooth)) for at, values in line.series(x, metric)]:
                figures.draw_curve(axes, band(found, POINTS), index)
        if not axes.lines:
            axes.text(0.5, 0.5, "nothing logged yet", ha="center", color=figures.FAINT, transform=axes.transAxes)
        figures.name_axes(axes, x, metric)
    figures.add_legend(figure, {index: line.label for index, line in enumerate(lines)})
    return figure


def _trailing_mean(values: Array, window: int) -> Array:
    window = min(window, len(values))
    means: Array = np.convolve(values, np.ones(window))[: len(values)]
    return means / np.minimum(np.arange(1, len(values) + 1), window)
