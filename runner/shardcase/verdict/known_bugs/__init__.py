"""Recognises MindSpore's known bugs, and adds their names and workarounds to a problem."""

from dataclasses import replace

from shardcase.problem import Problem
from shardcase.verdict.known_bugs.bug_table import KNOWN_BUGS
from shardcase.verdict.known_bugs.evidence import Evidence, Match

__all__ = ["KNOWN_BUGS", "Evidence", "with_known_bugs"]


def with_known_bugs(problem: Problem, evidence: Evidence) -> Problem:
    """The problem, with each known bug that fits the evidence added to its fix."""
    lines = [
        bug.described(certain=match is Match.CERTAIN)
        for bug in KNOWN_BUGS
        if bug.kind == evidence.kind and (match := bug.matches(evidence)) is not Match.NO
    ]
    return replace(problem, fix="\n".join(filter(None, [*lines, problem.fix])))
