"""What a case's expectations need from a compile beyond its plan."""

from shardcase.case.case import Case
from shardcase.protocol.patterns import LogSearch, NodeSearch
from shardcase.protocol.questions import Questions


def questions_of(case: Case) -> Questions | None:
    blocks = case.expect.plans
    searches = {entry.search: None for block in blocks for entry in (*block.operators, *block.log)}
    patterns = [p for b in blocks if isinstance(b.collectives, tuple) for p in b.collectives]
    questions = Questions(
        tuple(search for search in searches if isinstance(search, NodeSearch)),
        tuple(search for search in searches if isinstance(search, LogSearch)),
        tuple({(pattern.op, name): None for pattern in patterns for name, _ in pattern.attrs}),
        tuple({path: None for block in blocks for path in block.layouts}),
    )
    return None if questions == Questions() else questions
