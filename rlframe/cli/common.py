"""What the commands share: options, exit codes and output."""

import json
import logging
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rlframe.errors import InputError, RunError

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file or module with plugins or envs."),
]
ConfigAndOverrides = Annotated[list[str] | None, typer.Argument(metavar="[CONFIG] [KEY=VALUE]...", show_default=False)]


@contextmanager
def command(plugins: list[str] | None) -> Iterator[None]:
    """Load ``--plugin`` files, keep stdout for the result, and turn errors into exit codes."""
    from rlframe.wiring.registry import add_plugin

    logging.basicConfig(format="%(message)s", force=True)
    try:
        with redirect_stdout(sys.stderr):
            for source in plugins or ():
                add_plugin(source)
            yield
    except InputError as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        raise typer.Exit(2) from None
    except RunError as error:
        sys.stderr.write(error.trace)
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "interrupted", file=sys.stderr)
        raise typer.Exit(128 + getattr(interruption, "number", 2)) from None


def split_arguments(arguments: list[str] | None) -> tuple[str | None, list[str]]:
    """The config or preset, if the first argument is one, and the overrides."""
    first, *rest = arguments or [""]
    if first and ("=" not in first or os.path.isfile(first)):  # noqa: PTH113 - Path.is_file raises on long text.
        return first, rest
    return None, arguments or []


def show(result: dict[str, Any], text: str, *, as_json: bool) -> None:
    """Print a command's result. JSON has no infinity, so it becomes null."""
    encoding = sys.stdout.encoding or "utf-8"  # Not every terminal has arrows and Greek letters.
    print(json.dumps(_finite(result)) if as_json else text.encode(encoding, "replace").decode(encoding))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class TakesKeys(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [name[2:] for parameter in self.get_params(ctx) for name in parameter.opts]
        for word, following in pairwise([*args, "--"]):
            given = re.fullmatch(r"--(\w[\w.-]*)(?:=(.*))?", word)
            if given and not get_close_matches(given[1], options, cutoff=0.85):  # Typer corrects a misspelt option.
                key, value = given[1], given[2] or ("VALUE" if following.startswith("--") else following)
                if key == "config":
                    ctx.fail(f"No such option: --config; a config comes first, as in: {ctx.command_path} {value}")
                ctx.fail(f"No such option: --{key}; if it is a setting, write {key.replace('-', '_')}={value}")
        return super().parse_args(ctx, args)
