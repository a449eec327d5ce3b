"""Counts the work of expanding one file: its cases, vars and copies together.

Work is counted in steps and not in seconds, so that a file is valid on all machines or on none.
A step is about the work of reading one value.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from shardcase.case import limits
from shardcase.case.findings import Unreadable
from shardcase.case.yaml.decoding import Text
from shardcase.problem import Problem

T = TypeVar("T")

_FEWEST_ITEMS = 3
_FEWEST_STEPS = limits.FILE_STEPS // 250
"""The estimate in `limited` is trusted only after this many items and steps."""


class WorkCounter:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._spent = 0

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self._spent > limits.FILE_STEPS:
            raise self._exceeded("expanding this file takes")

    def limited(self, items: Iterable[T], count: Callable[[], int], noun: str) -> Iterator[T]:
        """Yields the items, but raises early if all `count` of them would go beyond the limit.

        The estimate uses the steps per item so far. While it is too high, items are held back,
        so that such a file is refused before any of its cases runs.
        """
        start = self._spent
        held: list[T] = []
        for done, item in enumerate(items, 1):
            if done == 1:
                first = self._spent  # it includes the work of preparing for all of them
            held.append(item)
            rate = (self._spent - first) / (done - 1) if done > 1 else first - start
            if self._spent + rate * (count() - done) <= limits.FILE_STEPS:
                yield from held
                held.clear()
            elif done >= _FEWEST_ITEMS and self._spent - first >= _FEWEST_STEPS:
                raise self._exceeded(
                    f"judging by the first {done:,}, expanding {count():,} {noun} would take"
                )
        yield from held

    def _exceeded(self, subject: str) -> Unreadable:
        message = f"{subject} more than the limit of {limits.FILE_STEPS:,} steps for one file"
        fix = "use fewer or smaller cases, or split them over several files"
        return Unreadable(Problem(message, self._text.place(0, 0), fix))


def size(data: Any) -> int:
    """The steps that it takes to read this data once."""
    if isinstance(data, dict):
        return sum([1 + len(key) // 50 + size(value) for key, value in data.items()])
    if isinstance(data, list):
        return len(data) + sum([size(item) for item in data if type(item) is not int])
    return len(data) // 50 if isinstance(data, str) else 0
