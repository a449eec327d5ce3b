"""MindSpore's own warnings that a result may be wrong, passed on to the user."""

from collections.abc import Iterator, Sequence

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.program.search_modes import search_mode
from shardcase.program.user_code import MindFormersConfig
from shardcase.protocol.answers import Compiled
from shardcase.protocol.reasons import log_messages
from shardcase.verdict.known_bugs.bug_table import (
    INDEX_OPERATORS,
    argmax_local_index,
    gives_local_index,
)
from shardcase.verdict.sharded_operators import Operator, operators

_ABOUT_AN_INDEX = "the output index may be not compatible with the stand alone Primitive"


def doubts(case: Case, compiled: Compiled) -> Iterator[Problem]:
    said = list(dict.fromkeys(log_messages(compiled.doubts)))
    if isinstance(case.code, MindFormersConfig):
        # MindFormers' loss causes this warning, but it takes only the maximum, and not its index.
        said = [line for line in said if _ABOUT_AN_INDEX not in line]
    if not case.code and any(_ABOUT_AN_INDEX in line for line in said):
        # This warning names no layer. MindSpore also gives it for an index that nothing uses, and
        # for strategies that a search tries and drops. The plans show which layers are meant.
        split = [
            operator
            for operator in operators(case.program, compiled.plans)
            if operator.op in INDEX_OPERATORS and operator.reduces_a_split_axis
        ]
        yield from _local_indices(case, split)
        if split or search_mode(case.program):
            said = [line for line in said if _ABOUT_AN_INDEX not in line]
    for line in said:
        message = "MindSpore warns that a result may be wrong"
        yield Problem(message, case.source.place(()), details=(f"MindSpore: {line}",))


def _local_indices(case: Case, split: Sequence[Operator]) -> Iterator[Problem]:
    seen = set()  # a line of a repeated cell gets one warning
    for operator in filter(gives_local_index, split):
        keys = case.source.layer_keys(operator.layer_path)
        if keys not in seen:
            seen.add(keys)
            yield Problem(
                f"MindSpore warns that the index from `{operator.path}` may be wrong",
                case.source.place(keys, key=True),
                argmax_local_index.described(),
                (f"MindSpore: {_ABOUT_AN_INDEX}",),
            )
