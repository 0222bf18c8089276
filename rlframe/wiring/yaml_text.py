"""Reads YAML as people write numbers, and only once it is known to be within the limits."""

import re
from pathlib import PurePath
from typing import Any

import yaml

from rlframe.errors import InputError
from rlframe.wiring.limits import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY

_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = re.compile(r"^[ ]*([\w.-]+:)?\xa0", re.MULTILINE)
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[0-9_]+|[0-9]+(:[0-5]?[0-9])+)")
_DIGITS = "[0-9]+(_[0-9]+)*"
_FLOAT = re.compile(rf"[-+]?({_DIGITS}(\.[0-9_]*)?|\.{_DIGITS})([eE][-+]?[0-9]+)?")


class _Loader(yaml.CSafeLoader):
    """``3e-4`` and ``-.5`` are numbers, ``None`` is null, a date is text, and no key may come twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.checked: set[yaml.Node] = set()

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        if kind is yaml.ScalarNode and implicit[0] and tag in (f"{_TAG}str", f"{_TAG}timestamp", f"{_TAG}value"):
            return _TAG + ("null" if value == "None" else "float" if _FLOAT.fullmatch(value) else "str")
        return tag

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self.checked:  # Afterwards it also holds the keys that `<<` merged in, which may repeat.
            self.checked.add(node)
            keys = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                    if (key.tag, key.value) in keys:
                        raise yaml.MarkedYAMLError(None, None, f"found duplicate key {key.value}", key.start_mark)
                    keys.add((key.tag, key.value))
        super().flatten_mapping(node)

    def construct_path(self, name: str, node: yaml.SequenceNode) -> str:
        """What ``yaml.dump`` writes for a ``pathlib.Path``."""
        return str(PurePath(*self.construct_sequence(node)))


_Loader.add_multi_constructor(f"{_TAG}python/object/apply:pathlib.", _Loader.construct_path)


def parse_yaml(text: str) -> Any:
    """The mapping in ``text``, or None if it holds something else."""
    if pasted := _NO_BREAK_SPACE.search(text):
        where = quoted_line(text, text.count("\n", 0, pasted.end()) + 1)
        raise InputError(f"there is a no-break space{where}; type a plain space there")
    try:
        return yaml.load(text, _Loader) if _is_mapping_within_limits(text) else None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # The scanner reads ahead, and can reach its own limit first.
            raise InputError(TOO_DEEP) from None
        marks = filter(None, (error.problem_mark, error.context_mark))
        where = next((quoted_line(text, mark.line + 1) for mark in marks), "")
        raise InputError(f"invalid YAML{where}: {error.problem}") from None
    except InputError:
        raise
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except Exception as error:  # PyYAML leaves `0x_` to int(), and `!!bool maybe` to a dict.
        raise InputError(f"invalid YAML: {''.join(str(error).splitlines()[:1])}") from None


def quoted_line(text: str, number: int) -> str:
    """Quotes a line, so that a tab, a no-break space or a stray fence in it shows."""
    return "".join(f" on line {number}, {line!r:.80}" for line in text.split("\n")[number - 1 : number])


def _is_mapping_within_limits(text: str) -> bool:
    """Look at the stream of events, which needs no recursion, before anything is built from it."""
    is_mapping, nodes = False, 0
    sizes: dict[str | None, int] = {}  # How many nodes an alias of each anchor stands for.
    open_collections: list[tuple[str | None, int]] = []  # The anchor of each, and the nodes before it.
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping |= not open_collections and isinstance(event, yaml.MappingStartEvent)
            open_collections.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in dict(open_collections):
                raise InputError(f"the alias *{event.anchor} is part of its own value")
            nodes += sizes.get(event.anchor, 1) - 1
        elif isinstance(event, yaml.ScalarEvent) and not event.style and _OCTAL_OR_BASE_60.fullmatch(event.value):
            raise InputError(f"YAML reads {event.value} in base 8 or 60; write a plain number, or quote it")
        nodes += isinstance(event, yaml.NodeEvent)
        if len(open_collections) > MAX_DEPTH or nodes > 2 * MAX_VALUES:  # A key is a node too.
            raise InputError(TOO_DEEP if len(open_collections) > MAX_DEPTH else TOO_MANY)
    return is_mapping
