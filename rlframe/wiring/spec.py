"""The base of everything that config describes, and the wording of its errors."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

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
from pydantic.fields import FieldInfo

from rlframe.errors import InputError, Problem, unknown
from rlframe.wiring.merge import merge, spec_type

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)

S = TypeVar("S", bound="Spec")


def option(default: Any, description: str | None = None, **limits: Any) -> Any:
    """A field of a spec. ``default`` is written as in a config file; ``limits`` are pydantic's (``ge=0``).

    In a subclass, ``lr = option(1e-3)`` changes the default alone, and keeps the type, description and limits.
    """
    return Field(default, description=description, **limits) if description or limits else default


class _SpecType(ModelMetaclass):
    """Lets a subclass give an inherited field a new default, for which pydantic wants the whole field again."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> type:
        inherited = {
            key: field for base in bases[::-1] for key, field in getattr(base, "__pydantic_fields__", {}).items()
        }
        defaults = {
            key: namespace.pop(key)
            for key in inherited
            if key in namespace and not isinstance(namespace[key], FieldInfo | property)
        }
        spec: Any = super().__new__(cls, name, bases, namespace, **options)
        for key, default in defaults.items():
            if field := spec.model_fields.get(key):
                field = copy(inherited[key] if field.annotation == inherited[key].annotation else field)
                field.default, field.default_factory = default, None
                spec.model_fields[key] = field
            else:  # It has become a ClassVar.
                setattr(spec, key, default)
        return spec  # type: ignore[no-any-return]


class Spec(BaseModel, metaclass=_SpecType):
    """Frozen, checked settings. Unknown keys, NaN, infinity and booleans for numbers are refused."""

    shorthand: ClassVar[str | None] = None
    """The key for which a bare value stands in a config, as ``env: Taxi-v4`` does for ``env: {id: Taxi-v4}``."""
    shorthand_keeps_options: ClassVar[bool] = True
    """Whether a bare value in an override leaves the other keys as they were."""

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

    @classmethod
    def default_of(cls, name: str) -> Any:
        """The validated default of a field that holds a spec."""
        field = cls.model_fields[name]
        return spec_type(field.annotation).from_config(field.default)

    @model_validator(mode="wrap")
    @classmethod
    def _over_defaults(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, Mapping):
            data = {key: cls._over_default(key, data) for key in data}
        try:
            return handler(data)
        except ValidationError as error:
            raise InputError(*_problems(error, cls)) from None

    @classmethod
    def _over_default(cls, key: str, data: Mapping[str, Any]) -> Any:
        field = cls.model_fields.get(key)
        return merge(field.default, data[key], field.annotation) if field else data[key]

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_boolean_numbers(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        value = handler(given)
        in_list = isinstance(given, list | tuple) and isinstance(value, list | tuple)
        for before, after in zip(given, value, strict=False) if in_list else [(given, value)]:
            if isinstance(before, bool) and not isinstance(after, bool):
                raise ValueError(f"should be a number, not the boolean {str(before).lower()}")
        return value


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
