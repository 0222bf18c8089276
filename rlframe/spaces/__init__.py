"""Between Gymnasium's spaces and the plain arrays that agents see: offsets, bounds, dtypes, flattening."""

from rlframe.spaces.actions import Actions
from rlframe.spaces.description import describe_space, space_from_description
from rlframe.spaces.observations import Observations
from rlframe.spaces.parts import Part, has_channels_last, image_sides

__all__ = [
    "Actions",
    "Observations",
    "Part",
    "describe_space",
    "has_channels_last",
    "image_sides",
    "space_from_description",
]
