"""Between Gymnasium's spaces and the plain arrays that agents see: offsets, bounds, dtypes, flattening."""

from rlframe.spaces.actions import Actions
from rlframe.spaces.description import describe_space, space_from_description
from rlframe.spaces.observations import Observations, Part

__all__ = ["Actions", "Observations", "Part", "describe_space", "space_from_description"]
