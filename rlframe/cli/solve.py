"""The command that solves a known model."""

from typing import Annotated

import typer

from rlframe.cli.common import ConfigAndOverrides, Json, Plugins, command, show, split_arguments


def solve(
    arguments: ConfigAndOverrides = None,
    out: Annotated[str | None, typer.Option(metavar="FILE.npz", help="Save v, q and the policy.")] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the values and the policy.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Find the optimal values and policy of an env with a model, or of an .npz file.

    \b
    rlframe solve env=FrozenLake-v1
    rlframe solve env=Taxi-v4 solver=value_iteration solver.tol=1e-8 gamma=0.99
    rlframe solve mdp=model.npz gamma=1 --out solution.npz
    """
    with command(plugin):
        from rlframe.cli.solving import SolveConfig, describe_solution, solve_config
        from rlframe.wiring.config import load_config

        config = load_config(SolveConfig, *split_arguments(arguments))
        if files := {key: path for key, path in (("out", out), ("plot", plot)) if path is not None}:
            config = config.updated(files)
        solved = solve_config(config)
    show(solved.summary(), describe_solution(solved), as_json=json)
    with command(None):
        solved.write_files()
        solved.require_convergence()
