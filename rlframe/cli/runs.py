"""The commands that make and use runs."""

from typing import Annotated, Any

import typer

import rlframe
from rlframe.cli.common import ConfigAndOverrides, Json, Plugins, command, show, split_arguments

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
PolicyArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder or a policy file.")]
Best = Annotated[bool, typer.Option("--best", help="Use the best policy by evaluation, not the last.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


def train(
    arguments: ConfigAndOverrides = None, plugin: Plugins = None, quiet: Quiet = False, json: Json = False
) -> None:
    """Train an agent, from a file, a preset or overrides.

    \b
    rlframe train ppo-cartpole
    rlframe train env=CartPole-v1 agent=ppo agent.estimator=td steps=1e5
    """
    with command(plugin):
        run = rlframe.train(*split_arguments(arguments), progress=not quiet)
    _show_run(run, json)


def resume(
    run: RunArgument,
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[steps=N]", show_default=False)] = None,
    plugin: Plugins = None,
    quiet: Quiet = False,
    json: Json = False,
) -> None:
    """Continue a stopped run, or extend one with steps=N."""
    with command(plugin):
        resumed = rlframe.resume(run, overrides or (), progress=not quiet)
    _show_run(resumed, json)


def _show_run(run: Any, as_json: bool) -> None:
    result = {"run": str(run.path), "steps": run.steps, "seconds": run.seconds}
    lines = [f"trained for {run.steps:,} steps in {run.seconds:.1f} s", f"saved in {run.path}"]
    if run.evaluation:
        result["mean_return"] = run.evaluation.mean_return
        lines.insert(1, f"evaluation: {run.evaluation}")
    show(result, "\n".join(lines), as_json=as_json)


def evaluate(
    run: PolicyArgument,
    episodes: Annotated[int | None, typer.Option(help="By default, as many as in the run's evaluations.")] = None,
    best: Best = False,
    seed: Annotated[int | None, typer.Option(help="By default, the run's.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Cut each episode off after this many steps.")] = None,
    video: Annotated[str | None, typer.Option(metavar="FILE", help="Film the episodes, as MP4, WebM or GIF.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Play a trained policy, without exploration."""
    with command(plugin):
        evaluation = rlframe.evaluate(run, episodes, best=best, seed=seed, max_steps=max_steps, video=video)
    summary = {"mean_return": evaluation.mean_return, "std_return": evaluation.std_return}
    show(summary | vars(evaluation), str(evaluation), as_json=json)


def export(
    run: PolicyArgument,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="By default, beside the policy.")] = None,
    best: Best = False,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Write a policy as ONNX: raw observations to actions."""
    with command(plugin):
        path = rlframe.export(run, out, best=best)
    show({"file": str(path)}, f"wrote {path}, and checked it with onnxruntime", as_json=json)
