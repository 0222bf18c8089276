"""The types that every layer speaks of."""

from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
ActionKind = Literal["discrete", "multi_discrete", "bounded", "unbounded"]
State = dict[str, Any]
"""What is saved of an object: nested dicts of arrays and JSON values."""
