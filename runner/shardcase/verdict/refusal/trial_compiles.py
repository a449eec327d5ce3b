"""Trial compiles of a refused case with one thing changed."""

from collections.abc import Callable

from shardcase.case.case import Case
from shardcase.program.model import Program
from shardcase.program.paths import layers_by_path
from shardcase.protocol.answers import Answer, Compiled, Refusal
from shardcase.protocol.jobs import CompileJob, Job

_TRIALS, _TRIALS_WHEN_LARGE = 8, 2
_LARGE = 200  # layers


class TrialCompiles:
    """Compiles each program once, and only a bounded number of programs."""

    def __init__(self, case: Case, rank: int, answer_to: Callable[[Job], Answer] | None) -> None:
        self._answer_to = answer_to if case.program.mode == "graph" else None
        self._ranks = tuple(dict.fromkeys((rank, *case.ranks)))  # the refused rank fails soonest
        self._left = _TRIALS if len(layers_by_path(case.program)) < _LARGE else _TRIALS_WHEN_LARGE
        self._known: list[tuple[Program, bool | None]] = [(case.program, False)]

    def compiles(self, program: Program) -> bool | None:
        """Whether MindSpore accepts the program, or None if no trial gave an answer."""
        for tried, compiled in self._known:
            if tried == program:
                return compiled
        if self._answer_to is None or self._left == 0:
            return None
        self._left -= 1
        ranks = tuple(rank for rank in self._ranks if rank < program.device_num) or (0,)
        answer = self._answer_to(CompileJob(program, ranks))
        compiled = isinstance(answer, Compiled) if isinstance(answer, Compiled | Refusal) else None
        self._known.append((program, compiled))
        return compiled
