"""Where in a plugin an exception came from."""

import traceback
from pathlib import Path

_CORE = Path(__file__).parents[1]


def place(error: BaseException) -> str:
    """The first lines outside rlframe's core through which it passed, each on a line of its own."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [f for f in frames if not (Path(f.filename).is_relative_to(_CORE) or "importlib" in f.filename)]
    return "".join(f"\n  {frame.filename}:{frame.lineno}: {frame.line}" for frame in foreign[:4])
