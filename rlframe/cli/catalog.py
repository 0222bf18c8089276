"""The commands that show what is installed."""

from json import dumps
from typing import Annotated

import typer

from rlframe.cli.common import Json, Plugins, command, show


def list_plugins(
    kind: Annotated[str | None, typer.Argument(help="agent, buffer, estimator, solver, ... or preset.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """List the installed plugins and presets."""
    from rlframe.wiring import registry
    from rlframe.wiring.presets import presets

    with command(plugin):
        wants_presets = kind is None or kind.lower().removesuffix("s") == "preset"
        kinds = registry.kinds() if kind is None else () if wants_presets else (registry.kind_named(kind),)
        found = {registry.plural(one): sorted(registry.entries(one), key=lambda entry: entry.name) for one in kinds}
        names = {group: [registry.shortest_name(entry) for entry in entries] for group, entries in found.items()}
        sources = {group: [entry.distribution for entry in entries] for group, entries in found.items()}
        if wants_presets:
            names["presets"] = list(presets())
    lines = []
    for group, members in names.items():
        origins = sources.get(group, ["rlframe"] * len(members))
        labels = [
            name if origin == "rlframe" else f"{name} ({origin})" for name, origin in zip(members, origins, strict=True)
        ]
        lines += [f"{group}:", *(f"  {label}" for label in labels)] if members or kind else []
    show(dict(names), "\n".join(lines), as_json=json)


def describe(
    kind: Annotated[str, typer.Argument(help="agent, buffer, estimator, solver, ... or preset.")],
    name: Annotated[str, typer.Argument()],
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Show a plugin's options, or a preset's config."""
    from rlframe.wiring.description import describe_plugin, describe_preset

    with command(plugin):
        is_preset = kind.lower().removesuffix("s") == "preset"
        result, text = describe_preset(name) if is_preset else describe_plugin(kind, name)
    show(result, text, as_json=json)


def schema(plugin: Plugins = None, json: Json = False) -> None:
    """Print a JSON Schema of configs, with the installed plugins, for an editor."""
    from rlframe.run.config import RunConfig
    from rlframe.wiring.schema import json_schema

    with command(plugin):
        result = json_schema(RunConfig)
    show(result, dumps(result, indent=2), as_json=json)


def reference(
    distribution: Annotated[str | None, typer.Option(help="Only this package's plugins.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Print every option of a config and of the installed plugins, as Markdown."""
    from rlframe.run.config import RunConfig
    from rlframe.wiring import description

    with command(plugin):
        page = description.reference(RunConfig, distribution)
    show({"markdown": page}, page, as_json=json)
