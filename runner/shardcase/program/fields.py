"""What the fields of a program declare about themselves, so that no module must list them."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from typing import Any

VALUES = {"decides_values": True}
"""The field decides what is computed, so the net on one device keeps it."""
PLAN_ONLY = {"decides_values": False}
"""The field only decides where or how the same values are computed. One device drops it."""


def step_key(only_for: str | None = None) -> dict[str, Any]:
    """Marks a top-level key of a case that takes effect only through `program/wrapping.py`.

    Loading, `import` and `export` then need no code for it. `only_for` is the `step` without which
    the key has no effect.
    """
    return {"only_for": only_for}


def step_keys(kind: type) -> dict[str, str | None]:
    """The fields that are marked with `step_key`, each with the `step` that it needs."""
    marked = (field for field in fields(kind) if "only_for" in field.metadata)
    return {field.name: field.metadata["only_for"] for field in marked}


def default_of(field: Field[Any]) -> Any:
    """The field's default, or MISSING if the field is required."""
    return field.default if field.default_factory is MISSING else field.default_factory()


def changed_fields(part: Any) -> Iterator[str]:
    """The names of the optional fields of a dataclass that do not have their default."""
    for field in fields(part):
        default = default_of(field)
        if default is not MISSING and getattr(part, field.name) != default:
            yield field.name
