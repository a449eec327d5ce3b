"""Whether MindSpore refused a case for the reason that it expects."""

from collections.abc import Iterator

from shardcase.case.case import Case
from shardcase.case.problem import Problem
from shardcase.protocol.answers import Refusal
from shardcase.verdict.refusal.reason import reasons
from shardcase.verdict.result import Outcome

_SEARCH_SECONDS = 2


def error_misses(case: Case, refusal: Refusal) -> Iterator[tuple[Outcome, Problem]]:
    import regex  # only here, so that a run without refusals starts sooner

    texts = (refusal.exception, *refusal.log, *reasons(refusal))  # users copy what we show
    for error in case.expect.errors:
        place = case.source.place(error.keys)
        try:
            if any(regex.search(error.pattern, text, timeout=_SEARCH_SECONDS) for text in texts):
                continue
        except (TimeoutError, regex.error) as trouble:
            message = f"`{error.pattern}` can't be searched for: {trouble}"
            fix = "quote a part of MindSpore's reason, and repeat no group that itself repeats"
            yield Outcome.INVALID, Problem(message, place, fix)
        else:
            message = (
                f"MindSpore refused the case, but nothing that it said matches `{error.pattern}`"
            )
            yield Outcome.FAILED, Problem(message, place)
