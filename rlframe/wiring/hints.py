"""Advice for a word that is right, but in the wrong place."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rlframe.errors import InputError, Problem, unknown
from rlframe.machine import user_path
from rlframe.wiring import registry
from rlframe.wiring.component import Component
from rlframe.wiring.merge import plugin_name
from rlframe.wiring.presets import presets
from rlframe.wiring.spec import Spec


def no_such_config(name: str) -> str:
    """Why ``name``, which is neither a file nor a preset, cannot be a config."""
    path = user_path(name)
    if os.path.isfile(stored := path / "config.yaml"):  # noqa: PTH113 - Path.is_file raises on an overlong name.
        return f"{name} is a folder; its config is {stored}"
    if re.fullmatch(r"[\w/:-]{1,80}-v\d+", name):
        return f"{name} is no preset or file; for the env, write env={name}"
    if path.suffix.lower() in (".yaml", ".yml", ".json") or len(path.parts) > 1:
        return f"there is no config file {name}"
    if kind := registry.kind_of(name):
        own = [preset for preset in presets() if registry.canonical(preset).startswith(f"{registry.canonical(name)}_")]
        choices = f", or choose from {', '.join(own)}" if own else ""
        return f"{name} is no preset or file; for the {kind}, write {kind}={name}{choices}"
    return unknown("preset or file", name, presets()) + " (an override is written key=value)"


def with_lower_keys(problems: list[Problem], cls: type[Spec], config: Mapping[str, Any]) -> list[Problem]:
    """The problems, where an unknown key that exists one level down says so."""
    lower = {key: f"{parent}.{key}" for parent, spec in _parts(cls, config) for key in spec.model_fields}
    misplaced = lower.keys() & config.keys() - cls.model_fields.keys()
    return [
        (path, f"unknown key {path!r}; did you mean {lower[path]!r}?" if path in misplaced else message)
        for path, message in problems
    ]


def _parts(cls: type[Spec], config: Mapping[str, Any]) -> Iterator[tuple[str, type[Spec]]]:
    for key, field in cls.model_fields.items():
        part, value = field.annotation, config.get(key, field.default)
        if isinstance(part, type) and issubclass(part, Component):
            with suppress(InputError):
                yield key, registry.load(part.kind, str(plugin_name(value)))
        elif isinstance(part, type) and issubclass(part, Spec):
            yield key, part
