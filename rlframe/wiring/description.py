"""What plugins say about themselves, read from their specs: as data, for a terminal, and as one Markdown page."""

import inspect
import json
import textwrap
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from rlframe.errors import InputError, unknown
from rlframe.wiring import registry
from rlframe.wiring.component import Component
from rlframe.wiring.documents import plain, read_document
from rlframe.wiring.presets import find_preset, presets
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import Spec

_LIMITS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_TYPES = {int: "integer", float: "number", str: "text", bool: "true or false", type(None): "null"}


def describe_plugin(kind: str, name: str) -> tuple[dict[str, Any], str]:
    """As data, and as text for a terminal."""
    kind = registry.kind_named(kind)
    entry, component = registry.find(kind, name), registry.load(kind, name)
    kind = component.kind
    description: dict[str, Any] = {
        "kind": kind,
        "name": entry.name,
        "distribution": entry.distribution,
        "version": entry.version,
        "summary": inspect.cleandoc(component.__doc__ or ""),
        "declares": declarations(component),
        "fields": fields_of(component),
    }
    lines = [
        f"{kind} {entry.name}, from {entry.distribution} {entry.version}".strip(),
        "",
        description["summary"],
        "",
    ]
    lines += [f"{key}: {json.dumps(value)}" for key, value in description["declares"].items()] + [""]
    for field, facts in description["fields"].items():
        default = json.dumps(facts["default"]) if "default" in facts else "(required)"
        lines.append(f"{field} = {default}   [{facts['takes']}]")
        lines += textwrap.wrap(facts["description"], 100, initial_indent="    ", subsequent_indent="    ")
    return description, "\n".join(lines).replace("\n\n\n", "\n\n").strip()


def describe_preset(name: str) -> tuple[dict[str, Any], str]:
    if not (path := find_preset(name)):
        raise InputError(unknown("preset", name, presets()))
    return read_document(path), path.read_text(encoding="utf-8-sig").strip()


def declarations(component: type[Component]) -> dict[str, Any]:
    hints = [
        hint
        for cls in component.__mro__[::-1]
        if issubclass(cls, Component)
        for hint in inspect.get_annotations(cls).items()
    ]
    names = [name for name, hint in hints if "ClassVar" in str(hint) and name not in ("kind", "role", "has_torch_code")]
    return {
        name: getattr(component, name)
        for name in names
        if isinstance(getattr(component, name, None), bool | str | tuple)
    }


def fields_of(spec: type[Spec]) -> dict[str, dict[str, Any]]:
    """For each field: what it takes, its description and, unless it is required, its default."""
    return {name: _field(info) for name, info in spec.model_fields.items()}


def _field(info: FieldInfo) -> dict[str, Any]:
    limits = [
        f"{sign} {getattr(rule, key):,}"
        for rule in info.metadata
        for key, sign in _LIMITS.items()
        if hasattr(rule, key)
    ]
    facts = {"takes": ", ".join([_takes(info.annotation), *limits]), "description": info.description or ""}
    return facts if info.is_required() else facts | {"default": plain(info.get_default(call_default_factory=True))}


def _takes(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin in (tuple, list):
        return f"list of {_takes(arguments[0])}"
    if origin is dict:
        return "mapping"
    if hasattr(annotation, "__metadata__"):
        return _takes(arguments[0])
    if origin is not None:
        return " or ".join(map(_takes, arguments))
    if isinstance(annotation, type) and issubclass(annotation, Component):
        return f"{annotation.role or annotation.kind} plugin"
    if isinstance(annotation, type) and issubclass(annotation, Schedule):
        return "number or schedule"
    return _TYPES.get(annotation, "mapping")


def reference(config: type[Spec], distribution: str | None = None) -> str:
    plugins = dict(sorted(registry.loadable(distribution).items()))
    command = "rlframe reference" + (f" --distribution {distribution}" if distribution else "")
    lines = ["# Reference", "", f"Every option, with its default. `{command}` writes this page from the specs.", ""]
    names = {kind: [name for its_kind, name in plugins if its_kind == kind] for kind in registry.kinds()}
    lines += ["| Kind | Plugins |", "|---|---|"]
    for kind, members in names.items():
        links = (f"[`{name}`](#{kind}-{name.replace(':', '')})" for name in members)
        lines += [f"| {kind} | {', '.join(links)} |"] if members else []
    lines += ["", "## Config", "", *_table(dict(_nested(config))), ""]
    lines += ["## Schedules", "", *_summary(Schedule), *_table(fields_of(Schedule)), ""]
    for kind, members in names.items():
        lines += [f"## {registry.plural(kind).replace('_', ' ').capitalize()}", ""] if members else []
        for name in members:
            lines += [f"### {kind} `{name}`", "", *_plugin(plugins[kind, name])]
    return "\n".join(lines).rstrip()


def _nested(spec: type[Spec], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for name, facts in fields_of(spec).items():
        yield prefix + name, facts
        inner = spec.model_fields[name].annotation
        if isinstance(inner, type) and issubclass(inner, Spec) and not issubclass(inner, Component | Schedule):
            yield from _nested(inner, f"{prefix}{name}.")


def _plugin(plugin: type[Component]) -> list[str]:
    declared = ", ".join(f"`{name} = {json.dumps(value)}`" for name, value in declarations(plugin).items())
    options = _table(fields_of(plugin)) if plugin.model_fields else ["It has no options."]
    return [*_summary(plugin), *([f"Declares {declared}.", ""] if declared else []), *options, ""]


def _summary(spec: type[Spec]) -> list[str]:
    """A paragraph that does not end as a sentence does is an equation, and keeps its layout."""
    lines = []
    for paragraph in filter(None, inspect.cleandoc(spec.__doc__ or "").split("\n\n")):
        lines += [paragraph, ""] if paragraph.endswith((".", ":")) else ["```text", paragraph, "```", ""]
    return lines


def _table(fields: dict[str, dict[str, Any]]) -> list[str]:
    lines = ["| Option | Default | Takes | Meaning |", "|---|---|---|---|"]
    for name, facts in fields.items():
        default = f"`{json.dumps(facts['default'], ensure_ascii=False)}`" if "default" in facts else "required"
        cells = (f"`{name}`", default, facts["takes"], " ".join(facts["description"].split()))
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return lines
