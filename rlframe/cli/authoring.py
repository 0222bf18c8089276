"""The commands for those who write plugins."""

import shlex
import sys
import textwrap
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from typing import Annotated, Any

import typer

from rlframe.cli.common import Json, Plugins, command, show
from rlframe.errors import InputError, unknown

PATIENCE_SECONDS = 30


def check(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND [NAME [KEY=VALUE]...]]", show_default=False)
    ] = None,
    seed: Annotated[int, typer.Option(help="A sound plugin passes with any.")] = 0,
    only: Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Run just the checks of this name.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Name each check as it starts.")] = False,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Run the conformance checks of a plugin, of a kind, or of everything.

    \b
    rlframe check agent ppo estimator=td
    rlframe check --plugin my_file.py     (the plugins in that file)
    """
    with command(plugin), ExitStack() as stack:
        from rlframe import testing
        from rlframe.wiring import registry
        from rlframe.wiring.config import load_config
        from rlframe.wiring.spec import Spec

        class Options(Spec, extra="allow"):
            """The plugin itself decides which are valid."""

        words = arguments or []
        if words and words[0].endswith(".py"):
            raise InputError(f"to check the plugins in a file, write --plugin {words[0]}")
        kind, name = (*words, None, None)[:2]
        only_local = plugin and name is None
        options = load_config(Options, None, words[2:]).model_extra
        listed = testing.checks(kind, name, options, distribution=registry.LOCAL if only_local else None, seed=seed)
        names = {one.name for one in listed}
        if strange := [unknown("check", one, names) for one in only or () if one not in names]:
            raise InputError(*strange)
        listed = [one for one in listed if not only or one.name in only]
        results = []
        for (kind, name), group in groupby(listed, lambda one: (one.kind, one.plugin)):
            _say(f"{kind} {name} ")
            members = list(group)
            outcomes = stack.enter_context(closing(testing.outcomes(members)))
            for member in members:
                _say(f"\n  {member.name}: " if verbose else "")
                with _watching(f"the check {member.name} of {kind} {name}"):
                    outcome = next(outcomes)
                mark = {"passed": ".", "failed": "F", "skipped": "s"}[outcome.status]
                _say(f"{outcome.status} in {outcome.seconds:.2f} s" if verbose else mark)
                results.append(outcome)
            stack.close()
            print(file=sys.stderr)
    counts = {status: sum(one.status == status for one in results) for status in ("passed", "failed", "skipped")}
    rows: list[dict[str, Any]] = [
        {"kind": r.check.kind, "name": r.check.plugin, "check": r.check.name, "status": r.status, "message": r.message}
        for r in results
    ]
    failures = [
        f"FAILED {row['kind']} {row['name']}: {row['check']}\n{textwrap.indent(row['message'], '  ')}\n"
        for row in rows
        if row["status"] == "failed"
    ]
    notes = [
        f"NOTE {row['kind']} {row['name']}: {row['check']}\n{textwrap.indent(row['message'], '  ')}\n"
        for row in rows
        if row["status"] != "failed" and row["message"] and not row["message"].startswith("needs ")
    ]
    summary = ", ".join(f"{count} {status}" for status, count in counts.items() if count) or "nothing to check"
    seconds = sum(one.seconds for one in results)
    text = "\n".join([*notes, *failures, f"{summary} in {seconds:.1f} s"])
    show({"ok": not failures, **counts, "seconds": seconds, "checks": rows}, text, as_json=json)
    raise typer.Exit(1 if failures else 0)


@contextmanager
def _watching(label: str) -> Iterator[None]:
    """Say where a check is while it goes on for long, and when it is interrupted. Slow is not wrong, so none is cut."""
    from rlframe.errors import place, running_place

    thread, over = threading.get_ident(), threading.Event()

    def watch() -> None:
        waited = 0.0
        while not over.wait(PATIENCE_SECONDS):
            waited += PATIENCE_SECONDS
            _say(f"\n{label} is still running after {waited:g} s{running_place(thread)}\n")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt as interruption:
        stopped = KeyboardInterrupt(f"\ninterrupted in {label}{place(interruption)}")
        vars(stopped).update(vars(interruption))  # The signal's number, where a run took it.
        raise stopped from None
    finally:
        over.set()


def _say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def new(
    kind: Annotated[str, typer.Argument(help="agent, estimator, buffer or solver.")],
    name: Annotated[str, typer.Argument(help="What configs will call it.")],
    style: Annotated[str | None, typer.Option(help="For an agent: on_policy (default), off_policy or tabular.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="By default, ./NAME.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Write an installable package with a working plugin, a config and tests."""
    from rlframe.scaffold import new_package

    with command(plugin):
        root = new_package(kind, name, style, out)
    steps = (
        f"cd {shlex.quote(str(root))}",
        "pip install -e .",
        f"rlframe check {kind} {name}",
        "rlframe train config.yaml",
    )
    show({"path": str(root.absolute())}, "\n  ".join([f"wrote {root}; next:", *steps]), as_json=json)
