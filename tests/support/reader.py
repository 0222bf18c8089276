"""Does what a page of the manual says, in the working directory and in this process.

Every block runs, with the runs and sweeps cut short, and so does every whole command within a sentence.
These are the exceptions:

| What | Why not | Checked instead |
|---|---|---|
| `python SCRIPT` | Benchmarks and figures take minutes | The script loads, and its parser takes the arguments |
| `pip install` of rlframe or another package | It needs the network | pyproject.toml has that extra or package |
| `python3 -m venv`, `source`, the README's `pytest` | They make and use this very environment | .ci/run runs them |
| `tensorboard` | It is a server | The program is installed |
| `--launcher dask`, Slurm | There is no cluster | The sweep runs in this process, with a made-up `SLURMCluster` |
| `rlframe check agent` | It trains for many seconds | Two of its checks run |
| `rlframe` with a placeholder such as RUN, or with no argument | It is a form | The command and its options exist |
| `text` blocks | They are diagrams and equations | Nothing |
"""

import argparse
import doctest
import io
import os
import re
import runpy
import shlex
import sys
import tomllib
import types
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import MagicMock, patch

import gymnasium
import typer
from omegaconf import OmegaConf

import rlframe
from pages import ROOT, blocks, file_name, spans
from rlframe.cli import app
from runs import cli, python
from sandbox import forget_discovery, own_registry
from short_runs import full_runs, short_runs, short_sb3_runs, sweeps_in_this_process

PLACEHOLDER = re.compile(r"(?<![\w-])(?!ALE/)[A-Z]+(?![\w-])|γ|\.\.\.")
TWO_CHECKS = ["--only", "value", "--only", "fast_equals_eager"]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]


@contextmanager
def reading(*, shorten=True):
    """A reader, whose imports, plugins and envs are forgotten afterwards."""
    reader, folder, slurm = Reader(), Path.cwd(), MagicMock()
    slurm.SLURMCluster().__enter__().scheduler_address = "tcp://127.0.0.1:8786"
    with ExitStack() as stack:
        for context in (
            own_registry(),
            patch.dict(os.environ, ORT_DISABLE_TELEMETRY="1"),
            patch("socket.socket.connect", side_effect=AssertionError("the manual's tests use no network")),
            patch("rlframe.cli.sweeps.time", sleep=MagicMock(side_effect=KeyboardInterrupt)),  # Ends `--watch`.
            patch("rlframe.testing.updates.UPDATES", 16),  # Audited ones, which are slow.
            sweeps_in_this_process(),
            short_runs() if shorten else nullcontext(),
        ):
            stack.enter_context(context)
        sys.path.insert(0, str(folder))
        sys.modules.update(dask_jobqueue=slurm, page=reader.module)
        stack.callback(_forget_modules, folder)
        yield reader


def _forget_modules(folder):
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name in ("dask_jobqueue", "page") or str(file).startswith(str(folder)):
            del sys.modules[name]
    _forget_envs()


class Reader:
    def __init__(self):
        self.module = types.ModuleType("page")
        """The Python blocks of a page share it, as in one session."""

    def follow(self, page):
        for line, language, code in blocks(page):
            with _noting(f"in the block at {page}:{line}"):
                self.block(language, code)
        for span in spans(page):
            if re.match(r"(rlframe|python3?|pip|pytest|tensorboard|source) ", span):
                with _noting(f"in `{span}` on {page}"):
                    self.shell(span)
        return vars(self.module)

    def block(self, language, code):
        if name := file_name(code):
            Path(name).write_text(code, encoding="utf-8")
        match language:
            case "python" if name:
                with _as_in_a_new_process():
                    runpy.run_path(name)
            case "python":
                self.python(code)
            case "sh" | "bash":
                for line in code.replace("\\\n", "").splitlines():
                    self.shell(line)
            case "console":
                for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                    self.shell(line, shown)
            case "yaml":
                rlframe.train({"env": "Pendulum-v1", "agent": "ppo"} | OmegaConf.to_container(OmegaConf.create(code)))
            case "toml":
                tomllib.loads(code)
            case _:
                assert language == "text", f"no test knows how to run a block of {language!r}"

    def python(self, code):
        with short_sb3_runs() if "stable_baselines3" in code else nullcontext(), redirect_stdout(io.StringIO()) as out:
            exec(code, vars(self.module))
        for shown in re.findall(r"print\(.*\)  # ((?:[-\d\[]|True|False).*)", code):
            assert shown in out.getvalue().splitlines(), f"the page shows {shown}, but it prints:\n{out.getvalue()}"

    def shell(self, line, shown=""):
        for command in line.split(" && "):
            words, target = shlex.split(command, comments=True), None
            if ">" in words:
                *words, _, target = words
            output = self.command(Path(words[0]).name, words[1:], shown) if words else ""
            if target:
                Path(target).parent.mkdir(exist_ok=True)
                Path(target).write_text(output, encoding="utf-8")

    def command(self, program, arguments, shown):
        match program, *arguments:
            case "rlframe", *_:
                return run_rlframe(arguments, shown)
            case ("python3", "-m", "venv", ".venv") | ("source", ".venv/bin/activate") | ("pytest", "-n", _):
                pass
            case "python", script, *rest:
                check_script(ROOT / script, rest)
            case "pip", "install", "-e", "." if Path("pyproject.toml").exists():
                install_here()
            case "pip", "install", *wanted:
                check_requirements(wanted)
            case "pytest", *_:
                _succeed("-m", "pytest", "--disable-plugin-autoload", *arguments)
            case "cd", folder:
                os.chdir(folder)
            case "tensorboard", "--logdir", _:
                assert entry_points(group="console_scripts", name=program)
            case _:
                raise AssertionError(f"no test knows how to run {shlex.join([program, *arguments])}")
        return ""


def run_rlframe(arguments, shown=""):
    name, *rest = arguments
    if name not in ("--help", "--version"):
        commands = typer.main.get_command(app).commands
        assert name in commands, f"there is no command {name}"
        _check_flags(rest, [flag for parameter in commands[name].params for flag in parameter.opts])
    if PLACEHOLDER.search(" ".join(rest)) or (not rest and name not in ("--help", "--version", "list", "schema")):
        return ""
    with _as_in_a_new_process(), full_runs() if name == "check" else nullcontext():
        result = cli(*arguments, *(TWO_CHECKS if arguments[:2] == ["check", "agent"] else ()))
    expected = 130 if "--watch" in rest else 1 if shown.startswith("FAILED") else 0
    assert result.exit_code == expected, result.output
    assert "eagerly" not in result.stderr
    agrees = doctest.OutputChecker().check_output(f"{shown}...", result.stdout, doctest.ELLIPSIS)
    assert agrees, f"the page shows:\n{shown}but it prints:\n{result.stdout}"
    return result.stdout


class _Parsing(BaseException):
    """Stops a script where it would read its arguments, and carries its parser."""


def check_script(path, arguments):
    source = path.read_text(encoding="utf-8")
    compile(source, path, "exec")
    if "parse_args(" not in source:
        assert not arguments, f"{path.name} takes no arguments"
        return

    def stop(parser):
        raise _Parsing(parser)

    try:
        with (
            patch.object(argparse.ArgumentParser, "parse_args", stop),
            patch.object(sys, "path", [str(path.parent), *sys.path]),
        ):
            runpy.run_path(str(path), run_name="__main__")
    except _Parsing as parsing:
        (parser,) = parsing.args
    _check_flags(arguments, re.findall(r"--[\w-]+", parser.format_help()))
    if not PLACEHOLDER.search(" ".join(arguments)):
        parser.error = _fail
        parser.parse_args(arguments)


def check_requirements(wanted):
    for word in wanted:
        if extras := re.fullmatch(r"\.\[(.*)\]", word):
            assert set(extras[1].split(",")) <= set(EXTRAS), f"an extra of {word} does not exist"
        elif word not in ("-e", ".") and not word.startswith("torch=="):
            assert any(word in extra for extra in EXTRAS.values()), f"no extra of rlframe has {word}"


def install_here():
    """The package in the working directory, into a folder on this process's path."""
    _succeed("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "-t", "site", ".")
    sys.path.append(str(Path("site").absolute()))
    forget_discovery()


def _check_flags(arguments, known):
    for flag in re.findall(r"(?<![\w-])--[\w-]+", " ".join(arguments)):
        assert flag in known, f"there is no option {flag}"


def _succeed(*arguments):
    result = python(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def _fail(message):
    raise AssertionError(message)


@contextmanager
def _as_in_a_new_process():
    """So that a command which lacks its `--plugin` fails."""
    with own_registry():
        yield
    _forget_envs()


def _forget_envs():
    """Those whose module is gone. Installed packages register theirs only once, so these must stay."""
    for env_id, spec in list(gymnasium.registry.items()):
        if isinstance(spec.entry_point, type) and spec.entry_point.__module__ not in sys.modules:
            del gymnasium.registry[env_id]


@contextmanager
def _noting(place):
    try:
        yield
    except Exception as error:
        error.add_note(place)
        raise
