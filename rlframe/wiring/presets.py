"""Named configs: the YAML files of every package in the entry-point group ``rlframe.presets``."""

import importlib.util
from pathlib import Path

from rlframe.wiring.registry import canonical, entry_points


def presets() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for point in entry_points().select(group="rlframe.presets"):
        try:
            package = importlib.util.find_spec(point.module)
        except Exception:  # A broken package loses its own presets, and nobody else's.
            continue
        for folder in (package and package.submodule_search_locations) or ():
            found |= {path.stem: path for path in Path(folder).glob("*.yaml")}
    return dict(sorted(found.items()))


def find_preset(name: str) -> Path | None:
    return {canonical(preset): path for preset, path in presets().items()}.get(canonical(name))
