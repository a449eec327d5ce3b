"""Reads and sets values in nested maps and lists, by paths such as `callbacks.0.type`."""

from typing import Any


class BadPath(LookupError):
    """The path goes through a value that is neither a map nor a list with that index."""

    def __init__(self, reached: str, value: Any) -> None:
        super().__init__(reached)
        self.reached, self.value = reached, value


def value_at(data: Any, path: str, default: Any = None) -> Any:
    for step in path.split("."):
        if isinstance(data, dict) and step in data:
            data = data[step]
        elif _is_index(data, step):
            data = data[int(step)]
        else:
            return default
    return data


def set_value_at(data: Any, path: str, value: Any) -> None:
    """Adds the maps that the path needs. Raises BadPath."""
    steps = path.split(".")
    for depth, step in enumerate(steps):
        if not isinstance(data, dict) and not _is_index(data, step):
            raise BadPath(".".join(steps[:depth]), data)
        key = step if isinstance(data, dict) else int(step)
        if depth == len(steps) - 1:
            data[key] = value
        elif (data.get(key) if isinstance(data, dict) else data[key]) is None:
            data[key] = {}
        data = data[key]


def _is_index(data: Any, step: str) -> bool:
    return isinstance(data, list) and step.isdecimal() and int(step) < len(data)
