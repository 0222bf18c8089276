"""The commands that compare runs."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import rlframe
from rlframe.cli.common import Json, Plugins, command, show, split_arguments
from rlframe.cli.runs import Quiet
from rlframe.machine import user_path

ConfigAndGrid = Annotated[list[str] | None, typer.Argument(metavar="[CONFIG] [KEY=A,B,C]...", show_default=False)]
Threshold = Annotated[
    float | None, typer.Option(help="Count steps and seconds to this return. By default, the target's or the env's.")
]


def sweep(
    arguments: ConfigAndGrid = None,
    seeds: Annotated[int | None, typer.Option(help="Runs of each variant; 5 by default.")] = None,
    workers: Annotated[int | None, typer.Option(help="Runs at a time; by default, one for each core.")] = None,
    launcher: Annotated[str, typer.Option(help="Its options are keys, such as launcher.address=...")] = "local",
    threshold: Threshold = None,
    plugin: Plugins = None,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Train every combination of values with several seeds, and compare them. Run it again to continue.

    \b
    rlframe sweep ppo-cartpole agent.estimator=monte_carlo,td,gae --seeds 10
    rlframe sweep my.yaml "agent.network.hidden=[64],[64,64]" --launcher dask launcher.address=tcp://HOST:8786
    """
    with command(plugin):
        config, grid = split_arguments(arguments)
        grid = grid if workers is None else [*grid, f"launcher.workers={workers}"]
        result = rlframe.sweep(config, grid, seeds=seeds, launcher=launcher, threshold=threshold, progress=not quiet)
    _show_sweep(result, json)
    if result.failures:
        raise typer.Exit(1)


def report(
    folder: Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep's folder.")],
    threshold: Threshold = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Write a sweep's report again from its runs, finished or not. Nothing is trained."""
    with command(plugin):
        result = rlframe.load_sweep(folder, threshold=threshold)
        result.write_report()
    _show_sweep(result, json)


def _show_sweep(result: Any, as_json: bool) -> None:
    from rlframe.study.tables import summary

    show(summary(result), str(result), as_json=as_json)
    print(f"\nreport: {result.report}", file=sys.stderr)


def plot(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Folders of runs or sweeps.")],
    metric: Annotated[
        list[str] | None, typer.Option("--metric", "-m", help="Columns of metrics.csv; by default, the returns.")
    ] = None,
    x: Annotated[str, typer.Option("--x", help="step, episodes or seconds.")] = "step",
    smooth: Annotated[int, typer.Option(help="Average this many rows.")] = 1,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="PNG, PDF or SVG; by default, plot.png in the first folder.")
    ] = None,
    watch: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.1, max=86_400, help="Draw again and again, until Ctrl-C.")
    ] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Draw metrics of runs or sweeps, also while they run."""
    metrics = [name for names in metric or () for name in names.split(",")]
    path = user_path(out or Path(runs[0], "plot.png")).absolute()
    with command(plugin):
        rlframe.plot(*runs, metric=metrics, x=x, smooth=smooth, out=path)
    show({"file": str(path)}, f"wrote {path}", as_json=json)
    with command(None):
        while watch:
            time.sleep(watch)
            rlframe.plot(*runs, metric=metrics, x=x, smooth=smooth, out=path)
