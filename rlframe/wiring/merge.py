"""How one layer of config lies over another: defaults, then the file, then each override."""

from collections.abc import Mapping
from typing import Any

from rlframe.wiring.arguments import is_tagged
from rlframe.wiring.registry import canonical


def merge(base: Any, over: Any, key: str = "") -> Any:
    """Lay ``over`` on ``base``, the values of ``key`` in two layers.

    A new name replaces a slot, because the old plugin's options mean nothing to the new one.
    An option alone keeps the name, also where ``base`` is only a name.
    """
    shorthand = "id" if key == "env" else "name"
    is_schedule = isinstance(base, Mapping) and "end" in base and "name" not in base
    if isinstance(over, str) and isinstance(base, Mapping) and not is_schedule and "${" not in over:
        over = {shorthand: over}
    if not isinstance(over, Mapping):
        return over
    if isinstance(base, str):
        base = {shorthand: base}
    elif isinstance(base, int | float):
        base = {"start": base}  # A number is shorthand for a constant schedule.
    if not isinstance(base, Mapping):
        return over
    if key == "kwargs":
        return _merge_plain(base, over)
    if "name" in base and "name" in over and canonical(str(base["name"])) != canonical(str(over["name"])):
        return over
    return {**base, **{name: merge(base.get(name), value, name) for name, value in over.items()}}


def _merge_plain(base: Any, over: Any) -> Any:
    """An env's kwargs are its own: no key in them is a slot or a shorthand."""
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)) or is_tagged(base) or is_tagged(over):
        return over
    return {**base, **{name: _merge_plain(base.get(name), value) for name, value in over.items()}}
