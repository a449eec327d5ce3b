"""The warnings that a case expects: they are not shown, and one that is absent is a failure."""

from dataclasses import replace

from shardcase.case.case import Case
from shardcase.case.expected import says, unexpected
from shardcase.problem import Problem
from shardcase.verdict.result import Outcome, Result

_JUDGED = (Outcome.PASSED, Outcome.UNVERIFIED, Outcome.FAILED)


def with_expected_warnings(case: Case, result: Result) -> Result:
    if not case.expect.warnings:
        return result
    others = unexpected(result.warnings, case.expect.warnings.values())
    # A case that did not compile, although it should have, had no chance to give the warning.
    compiled = result.outcome in _JUDGED and (case.expect.errors or not result.refusal)
    absent = tuple(
        Problem(
            f"there is no warning that says: {text}",
            case.source.place(keys),
            "quote a part of one below" if others else "remove it, if its cause is gone",
            tuple(f"warning: {item.message}" for item in others),
        )
        for keys, text in case.expect.warnings.items()
        if compiled and not any(says(item, text) for item in result.warnings)
    )
    outcome = Outcome.FAILED if absent else result.outcome
    return replace(result, outcome=outcome, problems=result.problems + absent, warnings=others)
