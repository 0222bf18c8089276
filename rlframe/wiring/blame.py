"""Where in a plugin an exception came from."""

import traceback
from pathlib import Path

_CORE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(traceback.__file__).parent


def place(error: BaseException) -> str:
    """The first lines outside rlframe's core through which it passed, each on a line of its own."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [frame for frame in frames if not _is_plumbing(frame.filename)]
    return "".join(f"\n  {frame.filename}:{frame.lineno}: {frame.line}" for frame in foreign[:4])


def _is_plumbing(filename: str) -> bool:
    path = Path(filename)
    return path.is_relative_to(_CORE) or path.parent == _STANDARD_LIBRARY or "importlib" in filename
