"""Specs that plugins provide, and the slots that hold them."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Self, TypeGuard

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from rlframe.errors import InputError
from rlframe.wiring import registry
from rlframe.wiring.documents import plain
from rlframe.wiring.merge import plugin_name, spec_type
from rlframe.wiring.spec import Spec, validate


class Component(Spec):
    """The spec of a plugin.

    A subclass that sets ``kind`` begins a new kind of plugin. A field whose type is such a class, or an abstract one
    (``estimator: Estimator``), is a slot. It takes a plugin's name, ``{name: ..., options}`` or an instance, and only
    plugins of that type.
    """

    shorthand = "name"

    kind: ClassVar[str]
    role: ClassVar[str] = ""
    """What to call this type in a message, where a kind has several ("replay buffer")."""
    has_torch_code: ClassVar[bool] = True
    """False for a kind whose code never runs inside an agent's torch functions, and so needs no promise."""
    replayable: ClassVar[bool] = False
    """A promise that its torch code does the same operations at every call. A subclass must make it again."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.replayable = vars(cls).get("replayable", False)

    def to_config(self) -> dict[str, Any]:
        return {"name": registry.name_of(type(self)), **super().to_config()}

    @classmethod
    def from_config(cls, value: Any) -> Self:
        """The plugin that a slot of this type holds when it is given ``value``."""
        if isinstance(value, Component):
            chosen, options = type(value), None
        elif isinstance(value, str):
            chosen, options = registry.load(cls.kind, value), {}
        elif isinstance(value, Mapping) and isinstance(value.get("name"), str):
            options = dict(value)
            chosen = registry.load(cls.kind, options.pop("name"))
        else:
            names = ", ".join(entry.name for entry in registry.entries(cls.kind))
            raise InputError(f"should name the {cls.kind} ({names}), alone or as {{name: ..., options}}")
        if not issubclass(chosen, cls):
            given = f"{registry.name_of(chosen)!r} is a {chosen.role or chosen.kind}"
            raise InputError(f"needs a {cls.role or cls.kind}, but {given}")
        return value if options is None else validate(chosen, options)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        if not is_slot(cls):
            return handler(source)
        dump = core_schema.plain_serializer_function_ser_schema(lambda plugin: plugin.to_config())
        return core_schema.no_info_plain_validator_function(cls.from_config, serialization=dump)


def is_slot(annotation: Any) -> TypeGuard[type[Component]]:
    """Whether a field of this type takes any of several plugins, and not the options of one."""
    if not (isinstance(annotation, type) and issubclass(annotation, Component)):
        return False
    return inspect.isabstract(annotation) or not any(hasattr(base, "kind") for base in annotation.__bases__)


def components(value: object) -> Iterator[Component]:
    """Every plugin in a spec, at any depth."""
    if isinstance(value, Component):
        yield value
    held = vars(value) if isinstance(value, Spec) else value
    for item in held.values() if isinstance(held, dict) else held if isinstance(held, tuple | list) else ():
        yield from components(item)


def unpromised(spec: Component) -> list[Component]:
    """The plugins in a spec that may hold torch code, and do not say that it is ``replayable``."""
    return [each for each in components(spec) if each.has_torch_code and not each.replayable]


def drop_stranded_options(cls: type[Spec], written: Any, config: Any) -> None:
    """Take out of ``config`` what was ``written`` for a slot's default plugin, and the one now named does not have.

    A file's ``network: {hidden: [64]}`` names no plugin, so merging keeps ``hidden`` under any later name.
    """
    if not (isinstance(written, Mapping) and isinstance(config, Mapping)):
        return
    for key, field in cls.model_fields.items():
        slot, before, after = spec_type(field.annotation), written.get(key), config.get(key)
        if not (is_slot(slot) and isinstance(before, Mapping) and isinstance(after, dict)) or before == after:
            continue
        default = plugin_name(field.default)
        with suppress(InputError):  # Validation reports it, with its path.
            chosen = registry.load(slot.kind, str(after.get("name", default)))
            if "name" not in before and isinstance(default, str):
                for option in registry.load(chosen.kind, default).model_fields.keys() - chosen.model_fields.keys():
                    if option in before and after.get(option) == before[option]:
                        after.pop(option, None)
            drop_stranded_options(chosen, before, after)


def build(kind: str, config: str | Mapping[str, Any]) -> Any:
    """The validated spec of a plugin. An estimator or a solver is its own spec, and ready to use."""
    kind, options = registry.kind_named(kind), plain({"name": config} if isinstance(config, str) else config)
    if not isinstance(options, dict) or "name" not in options:
        raise InputError(f"name the {kind}, alone or as {{'name': ..., options}}")
    return validate(registry.load(kind, str(options.pop("name"))), options)
