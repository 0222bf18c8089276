"""From a file, preset or mapping, and overrides, to a validated spec."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from rlframe.errors import InputError, Problem, unknown
from rlframe.machine import user_path
from rlframe.wiring import registry
from rlframe.wiring.component import Component, drop_stranded_options
from rlframe.wiring.documents import parse_value, plain, read_document
from rlframe.wiring.interpolation import escaped, interpolate
from rlframe.wiring.merge import merge, plugin_name
from rlframe.wiring.presets import find_preset, presets
from rlframe.wiring.spec import Spec, validate

S = TypeVar("S", bound=Spec)
Source = str | os.PathLike[str] | Mapping[str, Any] | Spec | None
Overrides = Iterable[str] | Mapping[str, Any]
"""``["agent.lr=3e-4"]`` as on the command line, or ``{"agent.lr": 3e-4}``."""


def load_config(
    cls: type[S], source: Source = None, overrides: Overrides = (), *, last: Mapping[str, Any] | None = None
) -> S:
    """Return the spec, or raise one InputError for all the mistakes. ``last`` lies over the overrides."""
    config = written = _read(source)
    problems: list[Problem] = []
    for override in overrides.items() if isinstance(overrides, Mapping) else _listed(overrides):
        try:
            config = _apply(cls, config, *(split_override(override) if isinstance(override, str) else override))
        except InputError as error:
            problems += error.problems
    try:
        config = plain(merge(config, last or {}, cls))
        drop_stranded_options(cls, written, config)
        spec = validate(cls, plain(interpolate(config)))
    except InputError as error:
        raise InputError(*problems, *with_lower_keys(error.problems, cls, config)) from None
    if problems:
        raise InputError(*problems)
    return spec


def _listed(overrides: Iterable[str]) -> Iterable[str]:
    return [overrides] if isinstance(overrides, str) else overrides


def _read(source: Source) -> dict[str, Any]:
    if not isinstance(source, str | os.PathLike):
        config = plain({} if source is None else source)
        config = escaped(config) if isinstance(source, Spec) else config  # A spec was interpolated already.
        if not isinstance(config, dict):
            raise InputError(f"a config is a mapping, a path or a preset's name, not a {type(source).__name__}")
        return config
    path, name = user_path(source), os.fspath(source)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 - Path.exists raises on an overlong name.
        return read_document(path)
    if preset := find_preset(name):
        return read_document(preset)
    raise InputError(no_such_config(name))


def split_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        example = override.replace(":", "=", 1) if ":" in override else f"{override}=..."
        raise InputError((override[:80], f"an override needs `=`, as in {example[:80]}"))
    if not text.strip():
        raise InputError((key, "has no value after `=`; write null for none"))
    if key == "out":
        return key, text  # A folder called 2024.10 is no number.
    try:
        return key.strip(), parse_value(text.strip())
    except InputError as error:
        raise InputError(*error.under(key)) from None


def _apply(cls: type[Spec], config: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    if not re.fullmatch(r"[^.\s]+(\.[^.\s]+)*", key):
        raise InputError(f"{key[:80]!r} is not a key; write one such as agent.estimator.lam")
    if isinstance(value, Spec):  # It replaces the options below it, also those that it leaves to the run.
        config = _apply(cls, config, key, None)
    for part in reversed(key.split(".")):
        value = {part: value}
    merged: dict[str, Any] = merge(config, plain(value), cls)
    return merged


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
