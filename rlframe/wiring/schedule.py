"""Numbers that may change over a run."""

from typing import Any, Literal, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from rlframe.errors import InputError
from rlframe.wiring.spec import Spec, option, validate


class Schedule(Spec):
    """A number of 0 or more, or ``{start, end}`` with how long the change takes."""

    shorthand = "start"
    shorthand_keeps_options = False

    start: float = option(..., "The value at step 0.", ge=0)
    end: float | None = option(None, "The last value; null keeps `start`.", ge=0)
    fraction: float = option(1.0, "The share of the run that the change takes.", gt=0, le=1)
    steps: int | None = option(None, "The steps that the change takes, in place of `fraction`.", ge=1)
    shape: Literal["linear", "exponential"] = option("linear", "Equal differences, or equal ratios.")

    def at(self, step: int, budget: int) -> float:
        """The value after ``step`` of a run's ``budget`` environment steps."""
        if self.end is None:
            return self.start
        progress = step / (self.steps or max(self.fraction * budget, 1))
        if progress >= 1:
            return self.end
        if self.shape == "linear":
            return self.start + progress * (self.end - self.start)
        return float(self.start * (self.end / self.start) ** progress)

    @model_validator(mode="before")
    @classmethod
    def _constant(cls, data: Any) -> Any:
        if not isinstance(data, int | float | str):
            return data
        try:
            return {"start": validate(cls, {"start": data}).start}
        except InputError as error:  # The user wrote no `start`, so the path should not have one.
            raise InputError(*(message for _, message in error.problems)) from None

    @model_validator(mode="after")
    def _has_a_ratio(self) -> Self:
        if self.shape == "exponential" and 0 in (self.start, self.end):
            raise ValueError("an exponential schedule cannot start or end at 0")
        return self

    @model_serializer(mode="wrap")
    def _dump(self, handler: SerializerFunctionWrapHandler) -> Any:
        return self.start if self.end is None else handler(self)


class UnitSchedule(Schedule):
    """A schedule that stays between 0 and 1, such as a probability."""

    start: float = option(..., "The value at step 0.", ge=0, le=1)
    end: float | None = option(None, "The last value; null keeps `start`.", ge=0, le=1)
