"""From overrides with several values to the variants of a sweep, each one a valid config."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlframe.errors import InputError, Problem
from rlframe.run.config import RunConfig
from rlframe.study.names import assignments
from rlframe.wiring.config import Overrides, Source, load_config, split_override
from rlframe.wiring.documents import plain

MAX_RUNS = 10_000
MAX_PROBLEMS = 10

Axis = tuple[str, list[Any]]
"""A key and its values. With one value it is an ordinary override."""

_TOKEN = re.compile(r"""(?<![^\s,:\[{])(?:"(?:[^"\\]|\\.)*"|'[^']*')|[][{},]""")


def read_axes(grid: Overrides) -> list[Axis]:
    """From ``["agent.lr=1e-3,1e-4"]`` or ``{"agent.lr": [1e-3, 1e-4]}``, in order, since later keys lie on top."""
    if isinstance(grid, Mapping):
        axes = [(key, _listed(key, values)) for key, values in grid.items()]
    else:
        axes = [_parsed(text) for text in ([grid] if isinstance(grid, str) else grid)]
    keys = [key for key, _ in axes]
    for key, values in axes:
        if not values:
            raise InputError((key, "has no values"))
        if len(values) > 1 and keys.count(key) > 1:
            raise InputError((key, "is given twice; list all its values once"))
        if len(values) > 1 and key.partition(".")[0] in ("out", "launcher"):
            raise InputError((key, "belongs to the whole sweep, and takes one value"))
    return axes


def _listed(key: str, values: Any) -> list[Any]:
    several = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    refuse_too_many(len(values) if several else 1)
    return [plain(value, key) for value in (values if several else [values])]


def _parsed(override: str) -> Axis:
    key, equals, text = override.partition("=")
    pieces = list(_between_commas(text)) if key != "out" else [text]
    refuse_too_many(len(pieces))
    if len(pieces) > 1 and not all(piece.strip() for piece in pieces):
        raise InputError((key, "has an empty value between its commas"))
    pairs = [split_override(f"{key}{equals}{piece}") for piece in pieces]
    return pairs[0][0], [value for _, value in pairs]


def _between_commas(text: str) -> Iterator[str]:
    """A comma within brackets, braces or quotes belongs to its value."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "," and depth == 0:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]


def refuse_too_many(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"the sweep has {runs:,} runs, but one may have {MAX_RUNS:,}; split it")


@dataclass(frozen=True)
class Point:
    """One combination of values."""

    overrides: dict[str, Any]
    """The swept keys alone."""
    configs: list[RunConfig]
    """One for each seed."""
    digest: str
    """Of every setting but the seed."""


def expand(source: Source, axes: list[Axis], seeds: int | Sequence[int], last: Mapping[str, Any]) -> list[Point]:
    """Every combination, or one InputError for all that are wrong. A number of seeds counts from the config's."""
    refuse_too_many(math.prod(len(values) for _, values in axes) * (seeds if isinstance(seeds, int) else len(seeds)))
    points: dict[str, Point] = {}
    failed = []
    for values in itertools.product(*(values for _, values in axes)):
        pairs = [(key, value) for (key, _), value in zip(axes, values, strict=True)]
        swept = dict(pair for pair, (_, choices) in zip(pairs, axes, strict=True) if len(choices) > 1)
        try:
            point = _point(source, pairs, swept, seeds, last)
            if (twin := points.setdefault(point.digest, point)) is not point:
                raise InputError(f"gives the same config as {assignments(twin.overrides)}")
        except InputError as error:
            failed.append((swept, error))
    refuse_variants(failed, len(failed) if not points else None)
    return list(points.values())


def _point(
    source: Source, pairs: list[Any], swept: dict[str, Any], seeds: int | Sequence[int], last: Mapping[str, Any]
) -> Point:
    first = load_config(RunConfig, source, pairs, last=last if isinstance(seeds, int) else {**last, "seed": seeds[0]})
    if not first.eval.episodes:
        raise InputError(("eval.episodes", "cannot be 0 in a sweep: a run's score is its last evaluation"))
    # The thread count affects rounding, so it is written down, and never left to the worker's machine.
    fixed = {**last, "threads": first.threads or 1}
    numbers = range(first.seed, first.seed + seeds) if isinstance(seeds, int) else seeds
    unseeded, *configs = (load_config(RunConfig, source, pairs, last=fixed | {"seed": seed}) for seed in (0, *numbers))
    return Point(swept, configs, digest(unseeded.stored()))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def refuse_variants(failed: Iterable[tuple[dict[str, Any], InputError]], total: int | None) -> None:
    """List each mistake once, with the variants that have it, unless all ``total`` do."""
    where: dict[Problem, list[str]] = {}
    for overrides, error in failed:
        for problem in error.problems:
            where.setdefault(problem, []).append(assignments(overrides))
    problems: list[str | Problem] = []
    for (path, message), names in itertools.islice(where.items(), MAX_PROBLEMS):
        others = f", and {len(names) - 1} more" if len(names) > 1 else ""
        problems.append((path, message if len(names) == total else f"{message} (in the variant {names[0]}{others})"))
    if len(where) > MAX_PROBLEMS:
        problems.append(f"and {len(where) - MAX_PROBLEMS} more mistakes")
    if problems:
        raise InputError(*problems)
