"""Every option of a config and of the installed plugins, as one Markdown page."""

import inspect
import json
from collections.abc import Iterator
from typing import Any

from rlframe.wiring import registry
from rlframe.wiring.component import Component
from rlframe.wiring.description import declarations, fields_of
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import Spec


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
        lines += [f"## {registry.plural(kind).title()}", ""] if members else []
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
