"""How one layer of config lies over another: defaults, then the file, then each override."""

from collections.abc import Mapping
from contextlib import suppress
from types import UnionType
from typing import Any, Union, get_args, get_origin

from rlframe.errors import InputError
from rlframe.wiring import registry
from rlframe.wiring.arguments import is_tagged


def merge(base: Any, over: Any, annotation: Any, default: Any = None) -> Any:
    """Lay ``over`` on ``base``, two values of a field with this type and default.

    A bare value is a spec's shorthand: ``gae`` for ``{name: gae}``. So an option alone keeps the name of a slot.
    Another name replaces the slot, because the old plugin's options mean nothing to the new one.
    """
    if (spec := spec_type(annotation)) is None:
        return _merge_data(base, over)
    if spec.shorthand and spec.shorthand_keeps_options and isinstance(base, Mapping) and _is_word(over):
        over = {spec.shorthand: over}
    if spec.shorthand and isinstance(base, str | int | float):
        base = {spec.shorthand: base}
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    if kind := getattr(spec, "kind", None):
        names = [registry.canonical(str(layer["name"])) for layer in (over, base) if "name" in layer]
        if len(set(names)) > 1:
            return over
        with suppress(InputError):  # Validation reports it, with its path.
            spec = registry.load(kind, str(names[0] if names else plugin_name(default)))
    merged = dict(base)
    for key, value in over.items():
        field = spec.model_fields.get(key)
        merged[key] = merge(base.get(key), value, field and field.annotation, field and field.default)
    return merged


def spec_type(annotation: Any) -> Any:
    """The class of spec that a field of this type holds, also as ``X | None``; None for any other type."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return next((member for member in members if isinstance(member, type) and hasattr(member, "shorthand")), None)


def plugin_name(value: Any) -> Any:
    """The name in a slot's value, as it is written in a config."""
    return value.get("name") if isinstance(value, Mapping) else value


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and "${" not in value


def _merge_data(base: Any, over: Any) -> Any:
    """For plain data, such as an env's kwargs, in which no key is a slot or a shorthand."""
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)) or is_tagged(base) or is_tagged(over):
        return over
    return {**base, **{name: _merge_data(base.get(name), value) for name, value in over.items()}}
