"""The questions of the job that this worker is doing. Whoever reads a compile answers them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shardcase.engine.own_log import OwnLog
from shardcase.protocol.questions import Questions


@dataclass(frozen=True)
class Asked:
    questions: Questions
    log: OwnLog


_current: list[Asked] = []


@contextmanager
def asking(questions: Questions | None) -> Iterator[None]:
    if questions is None:
        yield
        return
    _current.append(Asked(questions, OwnLog(questions.log)))
    try:
        yield
    finally:
        _current.pop()


def asked() -> Asked | None:
    return _current[-1] if _current else None
