"""Where in a plugin an exception came from."""

import sys
import traceback
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path

_CORE = Path(__file__).parents[1]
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
