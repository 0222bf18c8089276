"""``${...}`` in configs. OmegaConf expands it, once we know that the result is small and holds no secret."""

import re
from collections.abc import Iterator
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlframe.errors import InputError
from rlframe.wiring.documents import MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_LARGE, plain

MAX_EXPANSIONS = 1_000

Path = tuple[str, ...]
_OPENING = re.compile(r"(?<!\\)(?:\\\\)*\$\{([^${}]*\})?")
_REFERENCE = re.compile(r"\s*(\.*)([\w\-.\[\]]+)\s*\}")


def interpolate(config: dict[str, Any]) -> dict[str, Any]:
    """Expand references to other keys, and ``${oc.env:...}`` in ``out`` alone."""
    if not any("${" in text for _, text in _strings(config, ())):
        return config
    _Budget(config).spend((), config, depth=0)
    try:
        expanded: dict[str, Any] = plain(OmegaConf.to_container(OmegaConf.create(config), resolve=True))
    except OmegaConfBaseException as error:
        raise InputError((error.full_key or "", str(error).splitlines()[0])) from None
    return expanded


def _strings(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, (*path, str(key)))
    else:
        yield path, str(value)


class _Budget:
    """Follows every reference as the expansion would, counting characters without building them."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.characters = self.expansions = 0

    def spend(self, at: Path, value: Any, depth: int) -> None:
        for path, text in _strings(value, at):
            self.characters += len(text) + 1
            if self.characters > MAX_BYTES:
                raise InputError(f"{TOO_LARGE} after interpolation")
            for opening in _OPENING.finditer(text):
                self._follow(path, opening[1] or "", depth)

    def _follow(self, path: Path, inside: str, depth: int) -> None:
        where = ".".join(path)
        self.expansions += 1
        if self.expansions > MAX_EXPANSIONS:
            raise InputError(f"the config expands more than {MAX_EXPANSIONS:,} interpolations, or past 1 MB")
        if depth > MAX_DEPTH:
            raise InputError((where, f"the interpolation refers to itself, or {TOO_DEEP}"))
        if inside.strip().startswith("oc.env:"):
            if path != ("out",) or depth > 0:
                raise InputError((where, "${oc.env:...} may reach only `out`, so that no secret is stored in a run"))
        elif reference := _REFERENCE.fullmatch(inside):
            dots, keys = reference.groups()
            target = (path[: -len(dots)] if dots else ()) + tuple(re.findall(r"[\w\-]+", keys))
            self.spend(target, self._lookup(target, where), depth + 1)
        else:
            raise InputError((where, "only references such as ${agent.gamma} can be interpolated"))

    def _lookup(self, target: Path, where: str) -> Any:
        value: Any = self.config
        try:
            for key in target:
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise InputError((where, f"refers to {'.'.join(target)}, which this config does not set")) from None
        return value
