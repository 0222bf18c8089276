"""The ``rlframe`` command. Each subcommand imports what it needs when it runs, so that ``--help`` is quick."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from rlframe.cli.authoring import check, new
from rlframe.cli.catalog import describe, list_plugins, reference, schema
from rlframe.cli.common import TakesKeys
from rlframe.cli.lab import lab
from rlframe.cli.runs import evaluate, export, resume, train
from rlframe.cli.solve import solve
from rlframe.cli.sweeps import plot, report, sweep
from rlframe.garbage_collection import collect_for_the_last_time

app = typer.Typer(
    help="Reinforcement learning from plugins. Start with: rlframe train ppo-cartpole",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    train,
    resume,
    evaluate,
    sweep,
    report,
    plot,
    solve,
    lab,
    export,
    describe,
    check,
    new,
    schema,
    reference,
):
    app.command(cls=TakesKeys if command in (train, resume, sweep, solve, lab, check) else None)(command)
app.command("list")(list_plugins)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rlframe {version('rlframe')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None: ...


@contextmanager
def _private_stdout() -> Iterator[None]:
    """Leave ``sys.stdout`` as the only way to standard output, and only until the command ends.

    Simulators in C, and child processes, write to descriptor 1. It leads to standard error from here on,
    and is never put back, since C empties its buffers only when the process exits.
    """
    if not (sys.stdout and sys.stderr):  # The caller has closed one.
        yield
        return
    shared = sys.stdout
    shared.flush()
    sys.stdout = private = os.fdopen(os.dup(1), "w", buffering=1, encoding=shared.encoding, errors=shared.errors)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout = shared
        with suppress(BrokenPipeError):  # The reader has left, as `head` does.
            private.close()


def main() -> None:
    atexit.register(collect_for_the_last_time)
    with _private_stdout():
        app(prog_name="rlframe")
