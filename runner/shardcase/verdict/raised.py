"""An exception of the user's own code, shown as its own."""

import linecache

from shardcase.case.case import Case
from shardcase.case.file_names import display_path
from shardcase.problem import Place, Problem
from shardcase.program.user_code import Script
from shardcase.protocol.code_jobs import Raised


def raised_problem(case: Case, raised: Raised) -> Problem:
    if not isinstance(case.code, Script):
        from shardcase.case.mindformers.mistakes import explain_exception

        return explain_exception(case, raised)
    on_rank = f" on rank {raised.rank}" if raised.rank else ""
    first, *rest = raised.exception.strip().splitlines() or [""]
    place = python_place(raised.line) or case.source.place(("script",), key=True)
    details = raised.traceback or tuple(rest)
    return Problem(f"the script raised an exception{on_rank}: {first}", place, details=details)


def python_place(line: str) -> Place | None:
    """The place of a line that is given as `file:number`, with its text."""
    file, _, number = line.rpartition(":")
    if not number.isdecimal():
        return None
    linecache.checkcache(file)  # under --watch, the file may have changed
    text = linecache.getline(file, int(number)).rstrip()
    return Place(display_path(file), int(number), 1 + len(text) - len(text.lstrip()), text)
