"""From YAML, JSON or Python objects to plain data, within limits on size and depth."""

import json
import os
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlframe.errors import InputError
from rlframe.wiring.arguments import tagged
from rlframe.wiring.interpolation import escaped as escaped
from rlframe.wiring.interpolation import is_omegaconf, resolved
from rlframe.wiring.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_LARGE, TOO_MANY
from rlframe.wiring.spec import Spec
from rlframe.wiring.yaml_text import parse_yaml, quoted_line


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file, with interpolations left as they are."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise InputError(TOO_LARGE)
        text = raw.decode("utf-8-sig")
        is_json = path.suffix.lower() == ".json"
        document = plain(json.loads(text, object_pairs_hook=_unique) if is_json else parse_yaml(text))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: invalid JSON{quoted_line(text, error.lineno)}: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} should hold a mapping, with lines such as `env: CartPole-v1`")
    return document


def parse_value(text: str) -> Any:
    """The value on the right of an override's ``=``."""
    if len(text) > MAX_BYTES:
        raise InputError(TOO_LARGE)
    if not re.match(r"""\s*[\[{'"]|\S*$""", text):
        return text  # Words with spaces are text, even if they hold YAML's ": " or " #".
    return plain(parse_yaml(f"value: {text}"))["value"]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"found duplicate key {key}")
        mapping[key] = value
    return mapping


def plain(value: Any, key: str = "") -> Any:
    """A copy made of dicts, lists and Python scalars, whatever containers and NumPy types came in.

    ``key`` is the value's place in a config, where it is not the whole.
    """
    size = count = 0

    def copy(value: Any, path: tuple[str, ...]) -> Any:
        nonlocal size, count
        count += 1
        size += len(value) if isinstance(value, str) else 1
        if size > MAX_BYTES or count > MAX_VALUES:
            raise InputError(TOO_LARGE if size > MAX_BYTES else TOO_MANY)
        if is_argument := _is_argument(path):
            value = tagged(value)
        if isinstance(value, Spec):
            value = _as_given(value)
        elif isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif is_omegaconf(value):
            value = resolved(value, path)
        if isinstance(value, Mapping | list | tuple) and len(path) >= MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if isinstance(value, Mapping):
            size += sum(len(str(key)) for key in value)
            return {key: copy(item, (*path, str(key))) for key, item in value.items()}
        if isinstance(value, list) or (isinstance(value, tuple) and not is_argument):
            return [copy(item, (*path, str(index))) for index, item in enumerate(value)]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, type) and not is_argument:
            return f"{value.__module__}:{value.__qualname__}"
        if value is None or (isinstance(value, bool | int | float | str) and not isinstance(value, Enum)):
            return value
        hint = "; pass an env that is made in code as env=factory" if path[:1] == ("env",) else ""
        raise InputError((".".join(path), f"a {type(value).__name__} cannot be stored in a config{hint}"))

    return copy(value, tuple(key.split(".")) if key else ())


def _as_given(spec: Spec) -> dict[str, Any]:
    """Its config, without the defaults that an agent chooses by the number of envs. A run of many shows which."""
    config = spec.to_config()
    if for_run := getattr(spec, "for_run", None):
        chosen = for_run(1000, 100_000).model_fields_set - spec.model_fields_set
        inner = {name: _as_given(one) for name, one in vars(spec).items() if hasattr(one, "for_run")}
        return {name: one for name, one in config.items() if name not in chosen} | inner
    return config


def _is_argument(path: tuple[str, ...]) -> bool:
    """Whether the value there is handed to an env or a wrapper."""
    inside = path[1:] if path[:1] == ("env",) else path
    return (len(inside) > 1 and inside[0] == "kwargs") or (
        len(inside) > 2 and inside[0] == "wrappers" and inside[2] != "name"
    )


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Quotes what would be read back as a number or as null, though plain YAML would not do that."""
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, None if data[:1].isalpha() and data != "None" else "'"
        )


_Dumper.add_representer(str, _Dumper.represent_str)


def write_document(config: Mapping[str, Any]) -> str:
    """YAML that loads as ``config``: text that looks like an interpolation is escaped."""
    return yaml.dump(escaped(dict(config)), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
