"""The lab's result as a table, as plain data and as a figure."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from rlframe.interfaces.estimator import Estimator
from rlframe.study.estimator_lab import Errors, LabResult, Measurement
from rlframe.study.names import aligned, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTITIES = ("advantage", "gradient")
PLOTTED = {"bias": "bias", "mse": "mean squared error"}


def label(estimator: Estimator, without: str = "") -> str:
    """Its name, with the options that are not at their defaults."""
    config, fields = estimator.to_config(), type(estimator).model_fields
    name = config.pop("name")
    options = [f"{key}={value}" for key, value in config.items() if key != without and value != fields[key].default]
    return printable(f"{name}({', '.join(options)})" if options else str(name))


def lab_table(result: LabResult) -> str:
    rows = [["critic", "estimator", *(head for name in QUANTITIES for head in (f"{name} bias", "variance", "mse"))]]
    for one in result.measurements:
        rows.append([one.critic, label(one.estimator), *_cells(one.advantage), *_cells(one.gradient)])
    return "\n".join(
        [
            f"{result.episodes:,} episodes at gamma {result.settings.gamma:g}. Exact return "
            f"{result.expected_return:.6g}, length of the exact gradient {np.linalg.norm(result.gradient):.3g}.",
            f"The wrong critic is off by {result.critic_error:.3g}. A bias of <x is too small to tell from noise.",
            "",
            aligned(rows, "<<>>>>>>"),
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
    """A row for the advantage and one for the gradient: each estimator's errors, then their curves over λ."""
    from matplotlib.figure import Figure

    columns = len(PLOTTED) * (2 if result.curves else 1)
    figure = Figure((4.2 * columns, 7.5), layout="constrained")
    for quantity, row in zip(QUANTITIES, figure.subplots(2, columns), strict=True):
        for column, (statistic, words) in enumerate(PLOTTED.items()):
            value = attrgetter(f"{quantity}.{statistic}")
            _bars(row[column], result.measurements, value)
            row[column].set_title(f"{quantity.capitalize()}: {words}")
            if result.curves:
                _curves(row[len(PLOTTED) + column], result.curves, value)
                row[len(PLOTTED) + column].set_title(f"{quantity.capitalize()}: {words} over λ")
    return figure


def _bars(axes: Axes, measurements: list[Measurement], value: Callable[[Measurement], float]) -> None:
    for critic, offset in ("exact", -0.2), ("wrong", 0.2):
        own = [one for one in measurements if one.critic == critic]
        axes.barh(np.arange(len(own)) + offset, list(map(value, own)), 0.4, label=f"{critic} critic")
    axes.set_yticks(range(len(own)), [label(one.estimator) for one in own], parse_math=False)
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=4)
    axes.legend(fontsize="small")


def _curves(axes: Axes, curves: list[list[Measurement]], value: Callable[[Measurement], float]) -> None:
    for curve in curves:
        name = f"{label(curve[0].estimator, without='lam')}, {curve[0].critic} critic"
        style = "o-" if curve[0].critic == "exact" else "x--"
        axes.plot([vars(one.estimator)["lam"] for one in curve], list(map(value, curve)), style, ms=4, label=name)
    axes.set(xlabel="λ", ylim=(0, None))
    for text in axes.legend(fontsize="small").get_texts():
        text.set_parse_math(False)  # An option may hold dollar signs.
