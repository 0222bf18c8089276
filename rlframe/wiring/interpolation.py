"""``${...}`` in configs, as OmegaConf writes it. The result is kept small, and free of secrets.

OmegaConf sets no limits and its versions differ, so it resolves only its own objects, such as Hydra's.
"""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from rlframe.errors import InputError
from rlframe.wiring.limits import MAX_BYTES, MAX_DEPTH, MAX_EXPANSIONS, TOO_DEEP, TOO_LARGE

Path = tuple[str, ...]
_OPENING = re.compile(r"(?<!\\)(\\*)\$\{")
_INTERPOLATION = re.compile(r"(?<!\\)((?:\\\\)*)(?:\\\$\{|\$\{(?P<inside>[^${}]*\}|))")
"""Pairs of backslashes, and then an escaped ``${``, or an interpolation if its end comes before any other's start."""
_KEY = r"(?P<dots>\.*)(?P<keys>(?:[\w-]+|\[[\w-]+\])(?:\.[\w-]+|\[[\w-]+\])*)"
_REFERENCE = re.compile(rf"\s*{_KEY}\s*\}}")
_ANY_REFERENCE = re.compile(rf"\$\{{\s*(?:oc\.select:\s*)?{_KEY}\s*[,}}]")
_VARIABLE = re.compile(r"\s*oc\.env\s*:(?P<name>[^,]*)(?:,(?P<default>.*))?\}", re.DOTALL)
_RESOLVER = re.compile(r"\$\{\s*([\w.-]+)\s*:")
_SECRET = "${oc.env:...} may reach only `out`, so that no secret is stored in a run"


def interpolate(config: dict[str, Any]) -> dict[str, Any]:
    """Expand references to other keys, and ``${oc.env:...}`` in ``out`` alone."""
    if not any("${" in text for _, text in _strings(config, ())):
        return config
    try:
        expanded: dict[str, Any] = _Expansion(config).of(config, (), depth=0)
    except RecursionError:  # Each of 32 references may lead 32 levels down.
        raise InputError(f"{TOO_DEEP} after interpolation") from None
    return expanded


def escaped(value: Any) -> Any:
    """What ``interpolate`` turns into ``value``."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return _OPENING.sub(r"\1\1\\${", value) if isinstance(value, str) else value


def is_omegaconf(value: Any) -> bool:
    """Without importing OmegaConf, which whoever made such an object has done."""
    return "omegaconf" in sys.modules and isinstance(value, sys.modules["omegaconf"].Container)


def resolved(node: Any, at: Path) -> Any:
    """The data in an OmegaConf object that stands at ``at`` in our config, as the config around it resolves it."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    root = node._get_root()
    whole, own = OmegaConf.to_container(root), OmegaConf.to_container(node)
    resolvers = {name for _, text in _strings(own, ()) for name in _RESOLVER.findall(text)}
    if root is node and not at and resolvers <= {"oc.env"}:
        return own  # It needs nothing from outside, so its references can wait for the overrides.
    budget, place = _Expansion(whole), tuple(re.findall(r"[^.\[\]]+", node._get_full_key(None)))
    for path, text in _strings(own, ()):
        budget.rehearse(text, (*place, *path), ".".join((*at, *path)), depth=0)
    try:
        return escaped(OmegaConf.to_container(node, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise InputError((error.full_key or "", str(error).splitlines()[0])) from None


def _items(value: dict[Any, Any] | list[Any]) -> Iterator[tuple[Any, Any]]:
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def _strings(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict | list):
        for key, item in _items(value):
            yield from _strings(item, (*path, str(key)))
    else:
        yield path, str(value)


class _Expansion:
    """Follows references, and counts all that it passes against the limits."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.characters = self.expansions = 0

    def of(self, value: Any, path: Path, depth: int) -> Any:
        if isinstance(value, dict | list):
            self._pass(" ")
            items = {key: self.of(item, (*path, str(key)), depth) for key, item in _items(value)}
            return items if isinstance(value, dict) else list(items.values())
        self._pass(str(value))
        if not isinstance(value, str):
            return value
        if (alone := _INTERPOLATION.fullmatch(value)) and value.startswith("${"):
            return self._follow(alone["inside"], path, depth)  # A reference alone keeps its value's type.

        def expanded(found: re.Match[str]) -> str:
            text = "${" if found["inside"] is None else str(self._follow(found["inside"], path, depth))
            return "\\" * (len(found[1]) // 2) + text

        return _INTERPOLATION.sub(expanded, value)

    def rehearse(self, text: str, path: Path, where: str, depth: int) -> None:
        """Go where OmegaConf will go to resolve ``text``, which ends up at ``where`` in our config."""
        self._pass(text)
        if where != "out" and "oc.env" in _RESOLVER.findall(text):
            raise InputError((where, _SECRET))
        for reference in _ANY_REFERENCE.finditer(text):
            self._count(where, depth)
            for inner_path, inner in _strings(*self._nearest(_target(reference, path))):
                self.rehearse(inner, inner_path, where, depth + 1)

    def _follow(self, inside: str, path: Path, depth: int) -> Any:
        where = ".".join(path)
        self._count(where, depth)
        if variable := _VARIABLE.fullmatch(inside):
            if path != ("out",) or depth > 0:
                raise InputError((where, _SECRET))
            return _environment(variable["name"], variable["default"])
        if not (reference := _REFERENCE.fullmatch(inside)):
            raise InputError((where, "only references such as ${agent.gamma} can be interpolated"))
        value, reached = self._nearest(target := _target(reference, path))
        if reached != target or value == "???" or len(reference["dots"]) > len(path):
            raise InputError((where, f"refers to {'.'.join(target)}, which this config does not set"))
        return self.of(value, target, depth + 1)

    def _nearest(self, target: Path) -> tuple[Any, Path]:
        """The value at ``target``, or else the text that stands in the way. Each comes with its path."""
        value = self.config
        for count, key in enumerate(target):
            if isinstance(value, str):
                return value, target[:count]
            try:
                value = value[int(key) if isinstance(value, list) else key]
            except (LookupError, TypeError, ValueError):
                return None, ()
        return value, target

    def _pass(self, text: str) -> None:
        self.characters += len(text) + 1
        if self.characters > MAX_BYTES:
            raise InputError(f"{TOO_LARGE} after interpolation")

    def _count(self, where: str, depth: int) -> None:
        self.expansions += 1
        if self.expansions > MAX_EXPANSIONS:
            raise InputError(f"the config expands more than {MAX_EXPANSIONS:,} interpolations, or past 1 MB")
        if depth > MAX_DEPTH:
            raise InputError((where, f"the interpolation refers to itself, or {TOO_DEEP}"))


def _target(reference: re.Match[str], path: Path) -> Path:
    """Each leading dot goes one level up from ``path``; with none, the keys count from the top."""
    dots = len(reference["dots"])
    return (path[:-dots] if dots else ()) + tuple(re.findall(r"[\w-]+", reference["keys"]))


def _environment(name: str, default: str | None) -> str | None:
    name = name.strip().strip("'\"")
    if name in os.environ:
        return os.environ[name]
    if default is None:
        raise InputError(("out", f"the environment variable {name!r:.80} is not set"))
    return None if default.strip() == "null" else default.strip().strip("'\"")
