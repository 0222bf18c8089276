"""Tensors inside nested tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    items = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, tuple | list) else ()
    return [tensor for item in items for tensor in tensors(item)]


def map_tensors(change: Callable[[Tensor], Any], tree: Any) -> Any:
    """The same tree, with each tensor changed."""
    if isinstance(tree, Tensor):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_tensors(change, item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return (list if isinstance(tree, list) else tuple)(map_tensors(change, item) for item in tree)
    return tree
