"""A refusal, explained in the user's names. The compiler alone decides; these rules only explain."""

from collections.abc import Callable

from shardcase.case.case import Case
from shardcase.case.problem import Problem
from shardcase.protocol.answers import Answer, Refusal
from shardcase.protocol.jobs import Job
from shardcase.verdict.refusal.reason import reasons


def explain_refusal(
    case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer] | None = None
) -> Problem:
    details = tuple(f"MindSpore: {reason}" for reason in reasons(refusal))
    return Problem("MindSpore refused the case", details=details)
