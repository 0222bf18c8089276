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
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlframe.errors import InputError
from rlframe.wiring.arguments import tagged
from rlframe.wiring.spec import Spec

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 10_000

TOO_LARGE = "the config is larger than 1 MB"
TOO_DEEP = f"the config is nested more than {MAX_DEPTH} levels deep"
TOO_MANY = f"the config has more than {MAX_VALUES:,} values"

_NO_BREAK_SPACE = re.compile(r"^[ ]*([\w.-]+:)?\xa0", re.MULTILINE)
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[0-9_]+|[0-9]+(:[0-5]?[0-9])+)")


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file, with interpolations left as they are."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise InputError(TOO_LARGE)
        text = raw.decode("utf-8-sig")
        is_json = path.suffix.lower() == ".json"
        document = plain(json.loads(text, object_pairs_hook=_unique)) if is_json else _parse_yaml(text)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: invalid JSON{_line(text, error.lineno)}: {error.msg}") from None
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
    return _parse_yaml(f"value: {text}")["value"]


def _parse_yaml(text: str) -> Any:
    if pasted := _NO_BREAK_SPACE.search(text):
        where = _line(text, text.count("\n", 0, pasted.end()) + 1)
        raise InputError(f"there is a no-break space{where}; type a plain space there")
    try:
        if not _is_mapping_within_limits(text):
            return None
        return plain(
            OmegaConf.to_container(OmegaConf.create(_with_nulls(text), max_yaml_expanded_nodes=2 * MAX_VALUES))
        )
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # The scanner reads ahead, and can reach its own limit first.
            raise InputError(TOO_DEEP) from None
        marks = filter(None, (error.problem_mark, error.context_mark))
        where = next((_line(text, mark.line + 1) for mark in marks), "")
        raise InputError(f"invalid YAML{where}: {str(error.problem).split('. See')[0]}") from None
    except InputError:
        raise
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:  # PyYAML leaves `0x_` to int().
        raise InputError(f"invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def _line(text: str, number: int) -> str:
    """Quotes a line, so that a tab, a no-break space or a stray fence in it shows."""
    return "".join(f" on line {number}, {line!r:.80}" for line in text.split("\n")[number - 1 : number])


def _is_mapping_within_limits(text: str) -> bool:
    """Look at the stream of events, which needs no recursion, before anything is built from it."""
    depth, is_mapping = 0, False
    for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
        is_mapping |= depth == 0 and isinstance(event, yaml.MappingStartEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 3 * MAX_VALUES:
            raise InputError(TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)
        if isinstance(event, yaml.ScalarEvent) and not event.style and _OCTAL_OR_BASE_60.fullmatch(event.value):
            raise InputError(f"YAML reads {event.value} in base 8 or 60; write a plain number, or quote it")
    return is_mapping


def _with_nulls(text: str) -> str:
    """Python's None, unquoted, means YAML's null."""
    lines = text.splitlines(keepends=True)
    for event in yaml.parse(text, yaml.CSafeLoader) if "None" in text else ():
        if isinstance(event, yaml.ScalarEvent) and not event.style and event.value == "None" and event.end_mark:
            row, end = event.end_mark.line, event.end_mark.column
            lines[row] = f"{lines[row][: end - 4]}null{lines[row][end:]}"
    return "".join(lines)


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
            value = value.to_config()
        elif isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif OmegaConf.is_config(value):
            value = OmegaConf.to_container(value)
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
    return yaml.dump(escaped(config), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
