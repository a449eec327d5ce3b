"""Turns results into entries. An entry is plain data, and does not refer to its case."""

import dataclasses
import pickle
import zlib
from collections.abc import Sequence
from typing import overload

from shardcase.case.case import Case
from shardcase.report.contents import Entry
from shardcase.report.net import net_of
from shardcase.verdict.result import Result


def entry_of(result: Result, *, with_net: bool = True) -> Entry:
    case = result.case if isinstance(result.case, Case) else None
    return Entry(
        id=result.id,
        file=result.file,
        outcome=result.outcome,
        problems=result.problems,
        warnings=result.warnings,
        reason=result.reason,
        seconds=result.seconds,
        cached=result.cached,
        description=case.description if case else "",
        tags=result.case.tags,
        refusal=result.refusal,
        numerics=dataclasses.asdict(result.numerics) if result.numerics else None,
        log=result.log,
        net=net_of(case.program) if case and with_net else None,
        plans=result.plans,
    )


class PackedEntries(Sequence[Entry]):
    """Entries kept compressed until they are read, so that a long run's memory stays small."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []

    def add(self, entry: Entry) -> None:
        self._packed.append(zlib.compress(pickle.dumps(entry), 1))

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | Sequence[Entry]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        entry: Entry = pickle.loads(zlib.decompress(self._packed[index]))
        return entry
