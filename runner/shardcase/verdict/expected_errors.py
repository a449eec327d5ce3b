"""Whether MindSpore refused a case for the reason that it expects."""

import time
from collections.abc import Iterator

import regex

from shardcase.case.case import Case
from shardcase.case.typos.lookalikes import retype
from shardcase.problem import Problem
from shardcase.protocol.answers import Refusal
from shardcase.protocol.reasons import reasons
from shardcase.verdict.result import Outcome

_LINE_SECONDS = 2
_CASE_SECONDS = 4
"""The time limit for all patterns and all lines together."""


def error_misses(case: Case, refusal: Refusal) -> Iterator[tuple[Outcome, Problem]]:
    texts = (refusal.exception, *refusal.log, *reasons(refusal))  # users copy what we show
    deadline = time.thread_time() + _CASE_SECONDS

    def seconds_left() -> float:
        if (left := deadline - time.thread_time()) <= 0:
            raise TimeoutError(f"the search took more than the limit of {_CASE_SECONDS} s")
        return min(left, _LINE_SECONDS)

    for error in case.expect.errors:
        place = case.source.place(error.keys)
        try:
            # Not cached: the cache would keep hundreds of patterns, however large they are.
            pattern = regex.compile(error.pattern, cache_pattern=False)
            if any(pattern.search(text, timeout=seconds_left()) for text in texts):
                continue
        except (TimeoutError, MemoryError, RecursionError, regex.error) as failure:
            message = f"`{error.pattern}` can't be searched for: {failure}"
            fix = "quote a part of MindSpore's reason, and repeat no group that itself repeats"
            yield Outcome.INVALID, Problem(message, place, fix)
            return
        message = f"MindSpore refused the case, but nothing that it said matches `{error.pattern}`"
        yield Outcome.FAILED, Problem(message, place, _fix_for_lookalikes(error.pattern, texts))


def _fix_for_lookalikes(pattern: str, texts: tuple[str, ...]) -> str:
    fix = retype(pattern, intended="".join(texts))
    return fix and f"the pattern has a character that MindSpore did not say: {fix}"
