"""Text for reports: what variants are called, and tables for a terminal. Names may hold any character."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rlframe.errors import InputError
from rlframe.wiring.arguments import untagged


def printable(text: str) -> str:
    """Control characters are spelt out, so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width - 1) // 2 :]}"


def written(value: Any) -> str:
    """A value as an override would give it; a plugin with options as ``gae(lam=0.9)``."""
    with suppress(InputError):  # The message about a mistyped tag names its variant too.
        value = untagged(value)
    if isinstance(value, Mapping):
        options = ", ".join(f"{key}={written(item)}" for key, item in value.items() if key != "name")
        name = written(value["name"]) if "name" in value else ""
        return printable(f"{name}({options})" if options or not name else name)
    if isinstance(value, np.ndarray):
        return written(value.tolist())
    if isinstance(value, list | tuple):
        items = ",".join(map(written, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else printable(str(value))


def assignments(overrides: Mapping[str, Any]) -> str:
    return " ".join(f"{printable(key)}={written(value)}" for key, value in overrides.items())


def label(overrides: Mapping[str, Any]) -> str:
    """The short name: a word stands for itself, and any other value follows the end of its key."""
    ends = [key.rpartition(".")[2] for key in overrides]
    words = [
        written(value)
        if isinstance(value, str) or (isinstance(value, Mapping) and "name" in value)
        else assignments({end if ends.count(end) == 1 else key: value})
        for end, (key, value) in zip(ends, overrides.items(), strict=True)
    ]
    return ", ".join(words)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """``sides`` has ``<`` or ``>`` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (zip(row, sides, widths, strict=True) for row in rows)
    return "\n".join("  ".join(f"{cell:{side}{width}}" for cell, side, width in row).rstrip() for row in cells)
