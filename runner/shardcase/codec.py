"""Frozen dataclasses to one line of JSON and back."""

import json
from typing import Any

_TAG = "@"
_MAP = "map"
_MESSAGES: dict[str, type] = {}


class Message:
    """Base of every dataclass that can be encoded. Its sequences are tuples."""

    def __init_subclass__(cls) -> None:
        if _MESSAGES.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two messages are called {cls.__name__}")


def encode(value: object) -> str:
    """Equal values give equal text, so the text can key a cache."""
    return json.dumps(_to_json(value), separators=(",", ":"))


def decode(text: str | bytes) -> Any:
    return _from_json(json.loads(text))


def _to_json(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_to_json(item) for item in value]
    if isinstance(value, Message):
        fields = {name: _to_json(field) for name, field in vars(value).items()}
        return {_TAG: type(value).__name__, **fields}
    if isinstance(value, dict):  # as pairs: keys are the user's, and need not be text
        return {_TAG: _MAP, "pairs": _to_json(list(value.items()))}
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple([_from_json(item) for item in value])
    if isinstance(value, dict):
        tag = value.pop(_TAG)
        if tag == _MAP:
            return dict(_from_json(value["pairs"]))
        return _MESSAGES[tag](**{name: _from_json(field) for name, field in value.items()})
    return value
