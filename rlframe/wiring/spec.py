"""The base of everything that config describes, and the wording of its errors."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from rlframe.errors import InputError, Problem, unknown
from rlframe.wiring.merge import merge

S = TypeVar("S", bound="Spec")


def option(default: Any, description: str, **limits: Any) -> Any:
    """A field of a spec. ``default`` is written as in a config file; ``limits`` are pydantic's (``ge=0``)."""
    return Field(default, description=description, **limits)


class Spec(BaseModel):
    """Frozen, checked settings. Unknown keys, NaN, infinity and booleans for numbers are refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_default=True,
        allow_inf_nan=False,
        defer_build=True,
        ser_json_inf_nan="constants",
    )

    def to_config(self) -> dict[str, Any]:
        """Every value, defaults included, as plain data that gives this spec again."""
        return self.model_dump(mode="json")

    @classmethod
    def from_config(cls, value: Any) -> Self:
        """The spec with these settings, or one InputError that lists every mistake by its path."""
        return validate(cls, value)

    @model_validator(mode="wrap")
    @classmethod
    def _over_defaults(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, Mapping):
            defaults = {name: field.default for name, field in cls.model_fields.items()}
            data = {
                key: merge(defaults.get(key), value, key)
                if isinstance(value, Mapping)
                else _over_named(defaults.get(key), value)
                for key, value in data.items()
            }
        try:
            return handler(data)
        except ValidationError as error:
            raise InputError(*_problems(error, cls)) from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_boolean_numbers(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        value = handler(given)
        in_list = isinstance(given, list | tuple) and isinstance(value, list | tuple)
        for before, after in zip(given, value, strict=False) if in_list else [(given, value)]:
            if isinstance(before, bool) and not isinstance(after, bool):
                raise ValueError(f"should be a number, not the boolean {str(before).lower()}")
        return value


def _over_named(default: Any, value: Any) -> Any:
    """Naming the default plugin of a slot keeps the options that the default gives it."""
    return merge(default, value) if isinstance(default, Mapping) and "name" in default else value


def validate(cls: type[S], data: Any) -> S:
    """Make a spec, or raise one InputError that lists every mistake by its path."""
    try:
        return cls.model_validate(data)
    except ValidationError as error:
        raise InputError(*_problems(error, cls)) from None


def _problems(error: ValidationError, cls: type[BaseModel]) -> Iterator[Problem]:
    for line in error.errors():
        path = ".".join(map(str, line["loc"]))
        cause = line.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            yield from cause.under(path)
        elif cause is not None:
            yield path, str(cause)
        elif line["type"] == "extra_forbidden":
            yield path, unknown("key", str(line["loc"][-1]), cls.model_fields)
        elif line["type"] == "missing":
            yield path, f"is required; add {path}=..."
        elif line["type"] == "tuple_type" and isinstance(line["input"], str | int | float):
            yield path, f"should be a list in brackets, as in [{line['input']!s:.80}]"
        else:
            wanted = _WANTED.get(line["type"], line["msg"].removeprefix("Input "))
            yield path, f"{wanted}, but is {line['input']!r:.80}"


_WANTED = {
    "tuple_type": "should be a list in brackets, such as [64,64]",
    "model_type": "should be a mapping of options",
}
