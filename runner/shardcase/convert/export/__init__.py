"""`export`: a case as the Python script that a person would write for a bug report."""

from dataclasses import replace

from shardcase.case.case import Case
from shardcase.convert.export.numbers import show_numbers
from shardcase.convert.export.python import ExportError
from shardcase.convert.export.script import Observed, script_of
from shardcase.protocol.answers import Refusal, Reply
from shardcase.protocol.graph_jobs import WrongWithWeights
from shardcase.protocol.jobs import Job
from shardcase.protocol.lookup_job import Lookup, LookupJob
from shardcase.run import Session
from shardcase.verdict.judging import Rules, judge
from shardcase.verdict.result import Outcome, Result

__all__ = ["ExportError", "export", "show_numbers"]


def export(session: Session, case: Case, *, standalone: bool = False) -> str | Result:
    """The script; or the result, if the case is invalid. Raises ExportError."""
    replies: list[Reply] = []

    def ask(job: Job) -> Reply:
        replies.append(session.ask(job, case.timeout))
        return replies[-1]

    result = judge(replace(case, skip=None, xfail=None), ask, Rules(session.mindspore))
    if result.outcome is Outcome.INVALID:
        return result
    if isinstance(answer := replies[0].answer, WrongWithWeights):
        case = replace(case, program=answer.program)
    lookup = session.ask(LookupJob(case.program)).answer
    if not isinstance(lookup, Lookup):
        raise ExportError("MindSpore could not be asked for its names; see `shardcase run`")
    layers = {path: layer for plan in result.plans for path, layer in plan.layers.items()}
    observed = Observed(session.mindspore, result, layers, min(case.ranks, default=0))
    if isinstance(refusal := replies[0].answer, Refusal):
        observed = replace(observed, layers=refusal.layers, rank=refusal.rank)
    return script_of(case, lookup, observed, standalone=standalone)
