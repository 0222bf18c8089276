"""Figures, drawn without pyplot, so that they need no display and touch no global figure."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rlframe.interfaces.records import Array
from rlframe.study.names import printable, shortened
from rlframe.study.results import LEADERS, Measure, Sweep, Variant
from rlframe.study.statistics import Curve, band

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#8c6d31", "#7b3294", "#999999")
MARKERS = "os^Dv<>PXp"
INK, FAINT = "#333333", "#888888"
TITLES = {"return": "Training return", "eval_return": "Evaluation return", "step": "Environment steps"}
REPORT_POINTS = 50
LABEL_WIDTH = 40

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "rlframe",
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def series(columns: dict[str, Array], x: str, metric: str) -> tuple[Array, Array] | None:
    """The rows of a run that have both; None if there are none yet."""
    if not {x, metric} <= columns.keys():
        return None
    known = np.isfinite(columns[x]) & np.isfinite(columns[metric])
    return (columns[x][known], columns[metric][known]) if known.any() else None


def variant_series(variant: Variant, x: str, metric: str, *, finished: bool) -> list[tuple[Array, Array]]:
    """A finished run keeps its last value to the end. Else those that stop at a target would drop out of the curve."""
    found = [(run, series(run.columns, x, metric)) for run in variant.runs if run.score is not None or not finished]
    end = max((one[0][-1] for _, one in found if one), default=0)
    return [
        (np.append(one[0], end), np.append(one[1], one[1][-1])) if run.score is not None and one[0][-1] < end else one
        for run, one in found
        if one
    ]


def look(index: int) -> dict[str, Any]:
    """Markers tell lines apart in grey print, and dashes past the last colour."""
    turn, place = divmod(index, len(COLOURS))
    dashes = ("-", "--", ":", "-.")[turn % 4]
    return {"color": COLOURS[place], "marker": MARKERS[place], "markersize": 4, "linestyle": dashes, "linewidth": 1.6}


def draw_curve(axes: Axes, curve: Curve, index: int) -> None:
    """With too few runs for an interval, each of them is drawn."""
    colour = look(index)["color"]
    if np.isfinite(curve.y.low).any():
        axes.fill_between(curve.x, curve.y.low, curve.y.high, color=colour, alpha=0.16, linewidth=0)
    elif len(curve.runs) > 1:
        runs = [np.column_stack([curve.x, run]) for run in curve.runs]
        axes.add_collection(LineCollection(runs, color=colour, alpha=0.3, linewidth=0.6))
    axes.plot(curve.x, curve.y.value, **look(index), markevery=max(len(curve.x) // 10, 1))


def name_axes(axes: Axes, x: str, metric: str) -> None:
    axes.set(xlabel=TITLES.get(x, printable(x)), ylabel=TITLES.get(metric, printable(metric)))
    if x == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlim(left=0)


def add_legend(figure: Figure, labels: dict[int, str]) -> None:
    names = [shortened(label, 2 * LABEL_WIDTH) for label in labels.values()]
    columns = max(min(len(names), int(figure.get_figwidth() * 12) // (max(map(len, names)) + 8)), 1)
    figure.set_figheight(figure.get_figheight() + 0.22 * np.ceil(len(names) / columns))
    figure.legend(
        [Line2D([], [], **look(index)) for index in labels],
        names,
        loc="outside upper center",
        ncols=columns,
        borderpad=0.7,
    )


def sweep_figure(sweep: Sweep, env: str) -> Figure:
    """Learning curves above; each run's final score and area below."""
    leaders = sweep.by_env[env][:LEADERS]
    # Colours follow the grid, not the ranking, so that a variant looks the same in every env.
    colours = {variant: index for index, variant in enumerate(one for one in sweep.variants if one in leaders)}
    thresholds = {variant.plan.threshold for variant in leaders}
    threshold = thresholds.pop() if len(thresholds) == 1 else None
    below = 0.8 + 0.38 * len(leaders)
    with styled():
        figure = Figure((9.6, 3.2 + below), layout="constrained")
        top, bottom = figure.subfigures(2, height_ratios=(3.2, below), hspace=0.04, squeeze=False).flat
        panels = top.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.06})
        for axes, metric, title in zip(
            panels, ("return", "eval_return"), ("(a) Training", "(b) Evaluation"), strict=True
        ):
            for variant, index in colours.items():
                if found := variant_series(variant, "step", metric, finished=True):
                    draw_curve(axes, band(found, REPORT_POINTS), index)
            name_axes(axes, "step", metric)
            axes.set_title(title)
            axes.tick_params(labelleft=True)
        if threshold is not None:
            panels[1].axhline(threshold, color=FAINT, linestyle=(0, (4, 3)), linewidth=0.9, zorder=1)
        scores, areas = bottom.subplots(1, 2, gridspec_kw={"wspace": 0.06})
        _draw_values(scores, leaders, "score", colours)
        scores.set(title="(c) Final score", xlabel="Evaluation return")
        _draw_values(areas, leaders, "area", colours)
        areas.set(title="(d) Area under the curve", xlabel="Mean evaluation return")
        add_legend(figure, {index: _marked(variant) for variant, index in colours.items()})
    return figure


def _marked(variant: Variant) -> str:
    whole = len(variant.scores) == len(variant.runs)
    return variant.label if whole else f"{variant.label} ({len(variant.scores)} of {len(variant.runs)} runs)"


def _draw_values(axes: Axes, variants: Sequence[Variant], measure: Measure, colours: dict[Variant, int]) -> None:
    for row, variant in enumerate(variants):
        if values := variant.values(measure):
            colour, (iqm, low, high) = COLOURS[colours[variant]], variant.estimates[measure]
            spread = np.linspace(-0.27, 0.27, len(values) + 2)[1:-1]  # Equal values stay visible.
            axes.scatter(values, row + spread, s=13, color=colour, alpha=0.55, linewidths=0, zorder=3)
            axes.vlines(iqm, row - 0.3, row + 0.3, color=INK, linewidth=1.6, zorder=4)
            if low is not None:
                axes.barh(row, high - low, 0.6, low, color=colour, alpha=0.25, linewidth=0)
    _name_rows(axes, [shortened(variant.label, LABEL_WIDTH) for variant in variants])


def _name_rows(axes: Axes, labels: list[str]) -> None:
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)
