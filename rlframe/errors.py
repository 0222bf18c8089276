"""The two ways in which rlframe fails, the wording that its messages share, and where a failure came from."""

import os
import shlex
import subprocess
import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import dropwhile
from pathlib import Path

Problem = tuple[str, str]
"""A dotted path such as ``agent.estimator.lam`` (empty if there is none), and what is wrong there."""


class InputError(ValueError):
    """The request was wrong, and nothing was started. Commands exit with 2."""

    def __init__(self, *problems: str | Problem) -> None:
        super().__init__(*problems)
        self.problems = [("", problem) if isinstance(problem, str) else problem for problem in problems]

    def under(self, prefix: str) -> list[Problem]:
        """The same problems, as seen from one level up."""
        return [(".".join(filter(None, (prefix, path))), message) for path, message in self.problems]

    def __str__(self) -> str:
        return "\n".join(f"{path}: {message}" if path else message for path, message in self.problems)


class RunError(RuntimeError):
    """A valid request failed while it ran. Commands exit with 1."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace
        """The traceback in the user's own code, where that was the cause."""


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """Say that ``name`` is not a known ``what``, and suggest the nearest choice."""
    known = {choice.lower(): choice for choice in sorted(choices)}
    message = f"unknown {what} {name[:80]!r}"
    if near := get_close_matches(name[:80].lower(), known, n=1):
        return f"{message}; did you mean {known[near[0]]!r}?"
    return f"{message}; choose from {', '.join(known.values())}" if 0 < len(known) <= 30 else message


def missing_extra(extra: str) -> str:
    return f"the {extra} extra is not installed; in the rlframe checkout run: pip install -e '.[{extra}]'"


def shell_command(words: Iterable[str]) -> str:
    """A command for the user to paste, quoted for this system's shell."""
    return subprocess.list2cmdline(list(words)) if os.name == "nt" else shlex.join(words)


_CORE = Path(__file__).parent
_STANDARD_LIBRARY = Path(traceback.__file__).parent


def place(error: BaseException) -> str:
    """The first lines outside rlframe's core through which it passed, each on a line of its own."""
    return _foreign_lines(traceback.extract_tb(error.__traceback__))


def running_place(thread: int) -> str:
    """The same for a thread at work, from where it entered the conformance checks."""
    frames = traceback.extract_stack(sys._current_frames()[thread])
    return _foreign_lines(dropwhile(lambda frame: not Path(frame.filename).is_relative_to(_CORE / "testing"), frames))


def _foreign_lines(frames: Iterable[traceback.FrameSummary]) -> str:
    foreign = [frame for frame in frames if not _is_plumbing(frame.filename)]
    return "".join(f"\n  {frame.filename}:{frame.lineno}: {frame.line}" for frame in foreign[:4])


def _is_plumbing(filename: str) -> bool:
    path = Path(filename)
    return path.is_relative_to(_CORE) or path.parent == _STANDARD_LIBRARY or "importlib" in filename
