"""Paths as users write them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ``~`` expanded. As in a shell, a ``~name`` that is no user's stays, where ``Path.expanduser`` raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
