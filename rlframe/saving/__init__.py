"""From live objects to a tree of NumPy arrays and JSON values, and back, without pickle."""

from rlframe.saving.capturing import capture, capture_attributes
from rlframe.saving.form import Unsavable, as_policy, attributes_of, is_constant
from rlframe.saving.restoring import restore, restore_attributes

__all__ = [
    "Unsavable",
    "as_policy",
    "attributes_of",
    "capture",
    "capture_attributes",
    "is_constant",
    "restore",
    "restore_attributes",
]
