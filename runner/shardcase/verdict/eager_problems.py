"""Why eager ranks did not finish, in the user's words and at the lines of their Python code."""

from dataclasses import replace

from shardcase.case.case import Case
from shardcase.case.file_names import display_path
from shardcase.problem import Problem
from shardcase.protocol.answers import Answer
from shardcase.protocol.eager_answers import (
    EagerFault,
    NotRunnable,
    RankRaised,
    Stuck,
    WrongReturn,
    describe_stuck,
)
from shardcase.verdict.raised import python_place, raised_problem
from shardcase.verdict.result import Outcome, Result
from shardcase.words import ranks_in_words


def eager_result(case: Case, fault: Answer) -> Result:
    if not isinstance(fault, EagerFault):
        raise TypeError(f"{type(fault).__name__} is no answer to a case")
    outcome = Outcome.UNVERIFIED if isinstance(fault, NotRunnable) else Outcome.FAILED
    problem = _problem(case, fault)
    place = problem.place or case.source.place(("script",), key=True)
    return Result(case, outcome, (replace(problem, place=place),))


def _problem(case: Case, fault: EagerFault) -> Problem:
    match fault:
        case NotRunnable(reason, fix, line):
            return Problem(f"the script was not checked: {reason}", python_place(line), fix)
        case WrongReturn(reason, fix):
            return Problem(reason, fix=fix)
        case RankRaised(raised, others):
            problem = raised_problem(case, raised)
            first = raised.exception.strip().partition("\n")[0]
            more = (f"{ranks_in_words(others)} failed too",) if others else ()
            message = f"the script raised an exception on rank {raised.rank}: {first}"
            return replace(problem, message=message, details=(*problem.details, *more))
        case Stuck():
            message, details, fix = describe_stuck(fault, display_path)
            return Problem(message, python_place(fault.standings[0].line), fix, details)
