"""A JSON Schema of a config, with every installed plugin in it, for editors to complete and check by."""

import inspect
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from rlframe.wiring import registry
from rlframe.wiring.component import Component, is_slot
from rlframe.wiring.documents import plain
from rlframe.wiring.merge import plugin_name
from rlframe.wiring.schedule import Schedule
from rlframe.wiring.spec import Spec

Schema = dict[str, Any]

_LIMITS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "min_length": "minItems",
    "max_length": "maxItems",
}
_UNRESOLVED = {"type": "string", "pattern": r"\$\{|^\d[\d_]*$|^[-+]?[\d.]+[eE][-+]?\d+$"}
"""An interpolation, or a number such as 100_000 or 3e-4 that an editor's YAML reader may take for text."""


def json_schema(spec: type[Spec]) -> Schema:
    """It may accept a config that rlframe refuses, since some rules span several fields."""
    builder = _Builder()
    root = builder.options(spec)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": builder.definitions}


class _Builder:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self.plugins = registry.loadable()

    def options(self, spec: type[Spec]) -> Schema:
        """Nothing is required, since a config may leave it to an override."""
        decorators = spec.__pydantic_decorators__
        # A validator that runs before the type is checked takes shorthands that the type does not show.
        free = {n for d in decorators.field_validators.values() if d.info.mode == "before" for n in d.info.fields}
        has_shorthand = any(d.info.mode == "before" for d in decorators.model_validators.values())
        properties = {}
        for name, field in spec.model_fields.items():
            properties[name] = {"description": field.description or ""} | ({} if name in free else self.field(field))
            if not field.is_required():
                properties[name]["default"] = plain(field.get_default(call_default_factory=True))
        if issubclass(spec, Component):
            properties["name"] = {"description": inspect.cleandoc(spec.__doc__ or "")}
        schema: Schema = {"properties": properties, "additionalProperties": False}
        return schema if has_shorthand else {"type": "object", **schema}

    def field(self, field: FieldInfo) -> Schema:
        limits = {
            word: getattr(rule, key) for rule in field.metadata for key, word in _LIMITS.items() if hasattr(rule, key)
        }
        return {"anyOf": [self.value(field.annotation, field.default), _UNRESOLVED], **limits}

    def value(self, annotation: Any, default: Any = None) -> Schema:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):
            return {"anyOf": [self.value(one, default) for one in arguments]}
        if origin is list or (origin is tuple and arguments[-1] is ...):
            return {"type": "array", "items": self.value(arguments[0])}
        if origin is Annotated:
            return self.field(FieldInfo.from_annotation(annotation))
        if origin is not None or not (isinstance(annotation, type) and issubclass(annotation, Spec)):
            return TypeAdapter(annotation).json_schema()
        if is_slot(annotation):
            return self.slot(annotation, plugin_name(default))
        if issubclass(annotation, Schedule):
            mapping = {"type": "object", "allOf": [self.reference(annotation.__name__, annotation)]}
            return {"anyOf": [self.field(annotation.model_fields["start"]), mapping]}
        return self.options(annotation)

    def slot(self, wanted: type[Spec], default: Any) -> Schema:
        fitting = {name: plugin for (_, name), plugin in self.plugins.items() if issubclass(plugin, wanted)}
        choices = []
        for name, plugin in fitting.items():
            # Options without a name belong to the slot's default plugin.
            chosen = {"properties": {"name": {"const": name}}, "required": [] if name == default else ["name"]}
            choices.append({"if": chosen, "then": self.reference(f"{plugin.kind}.{name}", plugin)})
        names: Schema = {"enum": list(fitting)} if fitting else {"not": {}}
        return {"anyOf": [names, {"type": "object", "properties": {"name": names}, "allOf": choices or [{}]}]}

    def reference(self, key: str, spec: type[Spec]) -> Schema:
        if key not in self.definitions:
            self.definitions[key] = {}  # A plugin may have a slot of its own kind.
            self.definitions[key] = self.options(spec)
        return {"$ref": f"#/definitions/{key}"}
