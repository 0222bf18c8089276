"""The command that measures estimators against a known model."""

from typing import Annotated

import typer

from rlframe.cli.common import ConfigAndOverrides, Json, Plugins, command, show, split_arguments


def lab(
    arguments: ConfigAndOverrides = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="In place of runs/lab/MODEL.png.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Measure the bias and variance of estimators against the exact values of a finite MDP.

    \b
    rlframe lab env=FrozenLake-v1 estimator=monte_carlo,td,gae
    rlframe lab mdp=model.npz "estimator=[td, {name: n_step, n: 3}]" gamma=0.9 critic_error=0.5
    """
    with command(plugin):
        from rlframe.cli.lab_config import LabConfig
        from rlframe.cli.solving import read_model
        from rlframe.study.estimator_lab import run_lab
        from rlframe.study.lab_report import lab_summary, lab_table
        from rlframe.wiring.config import load_config

        config = load_config(LabConfig, *split_arguments(arguments), last={} if plot is None else {"plot": plot})
        result = run_lab(read_model(config)[0], config)
    show(lab_summary(result) | {"plot": str(config.plot_file)}, lab_table(result), as_json=json)
    with command(None):
        config.save_plot(result)
        print(f"plot: {config.plot_file}")
