"""What the models of the format share."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag
from pydantic_core import PydanticCustomError

MAP, OTHER = "<map>", "<other>"
_Map = TypeVar("_Map")
_Other = TypeVar("_Other")

MapOr: TypeAlias = Annotated[
    Annotated[_Map, Tag(MAP)] | Annotated[_Other, Tag(OTHER)],
    Discriminator(lambda value: MAP if isinstance(value, dict) else OTHER),
]
"""A map or another form. Only the form that was written is checked, so a mistake shows once."""

Count: TypeAlias = Annotated[int, Field(ge=1, lt=2**63)]
Index: TypeAlias = Annotated[int, Field(ge=0, lt=2**63)]


class StrictModel(BaseModel):
    # Deferred, so that a run builds validators only for the two models that it starts from.
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


def key(description: str, *examples: Any, default: Any = None, alias: str | None = None) -> Any:
    """A key of the format. Messages show its first example; `default=...` makes it required."""
    field: Any = Field
    if isinstance(default, list | dict):
        return field(default_factory=type(default), description=description, examples=[*examples])
    return field(default, description=description, examples=[*examples], alias=alias)


def lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


OR_TEXT = Field(json_schema_extra={"type": ["integer", "string"]})


def size_from_text(read: Callable[[str], int]) -> BeforeValidator:
    """Lets a number also be written as a size, such as `58G`. Use it together with OR_TEXT."""

    def to_number(value: object) -> object:
        try:
            return read(value) if isinstance(value, str) else value
        except ValueError:
            raise PydanticCustomError("size_type", "not a size") from None

    return BeforeValidator(to_number)
