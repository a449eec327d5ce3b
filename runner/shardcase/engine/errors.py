"""Telling MindSpore's refusals from mistakes in the case, and both from faults of our own."""

import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shardcase.protocol.answers import Refusal, Remark

_OUR_CODE = Path(__file__).parents[1]


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.exception)
        self.refusal = refusal


class ProgramError(Exception):
    def __init__(self, *remarks: Remark) -> None:
        super().__init__("; ".join(remark.message for remark in remarks))
        self.remarks = remarks


class Unreadable(Exception):
    """The program compiled, but MindSpore can't hand out the result. That is no refusal."""


@contextmanager
def refusals(rank: int = 0, layer: str | None = None) -> Iterator[None]:
    """Turn what MindSpore raises into Refused. Anything else must never satisfy `error`."""
    try:
        yield
    except Exception as error:
        if out_of_memory(error) or raised_in(error).is_relative_to(_OUR_CODE):
            raise
        raise Refused(Refusal(f"{type(error).__name__}: {error}", (), rank, layer)) from error


def raised_by_mindspore(error: BaseException) -> bool:
    return raised_in(error).is_relative_to(sys.modules["mindspore"].__path__[0])


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "std::bad_alloc" in str(error)


def raised_in(error: BaseException) -> Path:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return Path(frame.f_code.co_filename)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean `{by_lower_case[close[0]]}`?" if close else ""
