"""The two ways in which rlframe fails, and the wording that its messages share."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from difflib import get_close_matches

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
