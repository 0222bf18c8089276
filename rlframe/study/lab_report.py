"""The lab's result as a table, as plain data and as a figure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rlframe.interfaces.estimator import Estimator
from rlframe.study.lab import Errors, LabResult, Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTITIES = ("advantage", "gradient")


def label(estimator: Estimator, without: str = "") -> str:
    """Its name, with the options that are not at their defaults."""
    config, fields = estimator.to_config(), type(estimator).model_fields
    name = config.pop("name")
    options = [f"{key}={value}" for key, value in config.items() if key != without and value != fields[key].default]
    return f"{name}({', '.join(options)})" if options else str(name)


def lab_table(result: LabResult) -> str:
    rows = [["critic", "estimator", *(head for name in QUANTITIES for head in (f"{name} bias", "variance", "mse"))]]
    for one in result.measurements:
        rows.append([one.critic, label(one.estimator), *_cells(one.advantage), *_cells(one.gradient)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [zip(row, "<<>>>>>>", widths, strict=True) for row in rows]
    return "\n".join(
        [
            f"{result.episodes:,} episodes at gamma {result.settings.gamma:g}. Exact return "
            f"{result.expected_return:.6g}, length of the exact gradient {np.linalg.norm(result.gradient):.3g}.",
            f"The wrong critic is off by {result.critic_error:.3g}. A bias of <x is too small to tell from noise.",
            "",
            *("  ".join(f"{cell:{side}{width}}" for cell, side, width in row) for row in aligned),
        ]
    )


def _cells(errors: Errors) -> list[str]:
    bias = f"{errors.bias:.3g}" if errors.biased else f"<{errors.resolution:.2g}"
    return [bias, f"{errors.variance:.3g}", f"{errors.mse:.3g}"]


def lab_summary(result: LabResult) -> dict[str, Any]:
    def row(one: Measurement) -> dict[str, Any]:
        errors = {name: getattr(one, name)._asdict() for name in QUANTITIES}
        return {"estimator": one.estimator.to_config(), "critic": one.critic, **errors}

    return {
        "episodes": result.episodes,
        "gamma": result.settings.gamma,
        "critic_error": result.critic_error,
        "expected_return": result.expected_return,
        "gradient": result.gradient.tolist(),
        "measurements": [row(one) | {"mean_gradient": one.mean_gradient.tolist()} for one in result.measurements],
        "curves": [[row(one) for one in curve] for curve in result.curves],
    }


def plot_lab(result: LabResult) -> Figure:
    """A row for the advantage and one for the gradient: each estimator's errors, then the curves over λ."""
    from matplotlib.figure import Figure

    figure = Figure((14 if result.curves else 9.5, 7.5), layout="constrained")
    for name, axes in zip(QUANTITIES, figure.subplots(2, 3 if result.curves else 2), strict=True):
        for critic, panel in zip(("exact", "wrong"), axes, strict=False):
            _bars(panel, [one for one in result.measurements if one.critic == critic], name)
            panel.set_title(f"{name.capitalize()}, {critic} critic")
        if result.curves:
            _curves(axes[2], result.curves, name)
    return figure


def _bars(axes: Axes, measurements: list[Measurement], name: str) -> None:
    errors, rows = [getattr(one, name) for one in measurements], range(len(measurements))
    squared_bias = [one.bias**2 for one in errors]
    axes.barh(rows, squared_bias, color="C3", label="bias²")
    bars = axes.barh(rows, [one.variance for one in errors], left=squared_bias, color="C0", label="variance")
    axes.bar_label(bars, [f" {one.mse:.2g}" for one in errors], fontsize="small")
    axes.set_yticks(rows, [label(one.estimator) for one in measurements], parse_math=False)
    axes.set(xlabel="mean squared error", xlim=(0, 1.25 * max(one.mse for one in errors) or 1), yinverted=True)
    axes.ticklabel_format(axis="x", scilimits=(-2, 4))
    axes.legend(fontsize="small")


def _curves(axes: Axes, curves: list[list[Measurement]], name: str) -> None:
    for index, curve in enumerate(curves):
        lam, errors = [vars(one.estimator)["lam"] for one in curve], [getattr(one, name) for one in curve]
        title = f"{label(curve[0].estimator, without='lam')}, {curve[0].critic} critic"
        axes.plot(lam, [one.mse for one in errors], "o-", color=f"C{index}", markersize=3, label=title)
        axes.plot(lam, [one.bias**2 for one in errors], ":", color=f"C{index}")
    axes.set(title=f"{name.capitalize()} over λ", xlabel="λ", ylabel="mean squared error (dotted: bias²)")
    axes.legend(fontsize="small")
