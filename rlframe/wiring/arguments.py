"""Arguments for envs and wrappers that YAML and JSON have no form for.

An env must get exactly what it was given, also from a stored config: ``(0, 0) == [0, 0]`` is false.
"""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from rlframe.errors import InputError


def tagged(value: Any) -> Any:
    """A mapping with a ``$`` key in place of such a value, and any other value as it is."""
    if type(value) is tuple:
        return {"$tuple": list(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"$array": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return {"$dtype": np.dtype(value).name}
    if isinstance(value, PurePath):
        return {"$path": str(value)}
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        return {"$items": [list(item) for item in value.items()]}
    return value


def is_tagged(value: Mapping[Any, Any]) -> bool:
    return not {"$tuple", "$array", "$dtype", "$path", "$items"}.isdisjoint(value)


def untagged(value: Any) -> Any:
    """A new copy, with every tag turned back into its value."""
    try:
        return _untagged(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"has a $ tag that cannot be read: {error}") from None


def _untagged(value: Any) -> Any:
    match value:
        case {"$tuple": items}:
            return tuple(map(_untagged, items))
        case {"$array": items, "dtype": dtype}:
            return np.array(items, dtype)
        case {"$dtype": name}:
            return np.dtype(name).type
        case {"$path": path}:
            return Path(path)
        case {"$items": items}:
            return {_untagged(key): _untagged(item) for key, item in items}
        case dict():
            return {key: _untagged(item) for key, item in value.items()}
        case list():
            return list(map(_untagged, value))
    return value
