"""Choosing cases by `-k` and `--tag`."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from shardcase.case.build.tags import tag_fix
from shardcase.case.case import Case, InvalidCase
from shardcase.case.typos.lookalikes import lookalikes, retype

_Test: TypeAlias = Callable[[str], bool]


class BadKeyword(ValueError):
    """A `-k` expression or a `--tag` can't be read."""


def select(
    cases: Iterable[Case | InvalidCase], keyword: str | None = None, tags: Iterable[str] = ()
) -> Iterator[Case | InvalidCase]:
    """The cases that match `keyword`, as for pytest's `-k`, and have one of the tags.

    An invalid case whose tags are unknown is kept: it may be the one that was asked for.
    """
    matches = _Parser(keyword).parse() if keyword and keyword.strip() else None
    wanted = set(tags)
    for tag in sorted(wanted):
        if fix := tag_fix(tag):
            raise BadKeyword(
                f"no case can have the tag `{tag}`: {fix}; give each tag its own --tag"
            )
    if keyword and lookalikes(typed := "".join(keyword.lower().split())):
        # Names may hold such characters too, so they are a typo only if no case has them.
        cases = list(cases)
        if fix := retype(typed, {letter for case in cases for letter in _searched(case)}):
            raise BadKeyword(f"-k `{keyword}` has a character that no case has: {fix}")
    return (
        case
        for case in cases
        if (matches is None or matches(_searched(case)))
        and (not wanted or wanted.intersection(case.tags) or _is_unreadable(case))
    )


def _searched(case: Case | InvalidCase) -> str:
    return " ".join([case.id, *case.tags]).lower()


def _is_unreadable(case: Case | InvalidCase) -> bool:
    return isinstance(case, InvalidCase) and case.unreadable


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = re.findall(r"[()]|[^\s()]+", text)[::-1]

    def parse(self) -> _Test:
        try:
            test = self._any()
        except RecursionError:
            raise self._error("it is nested too deeply") from None
        if self._tokens:
            raise self._error(f"`and` or `or` is missing before `{self._tokens[-1]}`")
        return test

    def _any(self) -> _Test:
        tests = [self._all()]
        while self._take("or"):
            tests.append(self._all())
        return lambda text: any(test(text) for test in tests)

    def _all(self) -> _Test:
        tests = [self._one()]
        while self._take("and"):
            tests.append(self._one())
        return lambda text: all(test(text) for test in tests)

    def _one(self) -> _Test:
        if self._take("not"):
            negated = self._one()
            return lambda text: not negated(text)
        if self._take("("):
            test = self._any()
            if not self._take(")"):
                raise self._error("a `)` is missing")
            return test
        if not self._tokens or self._tokens[-1] in ("and", "or", ")"):
            raise self._error("a word is missing")
        word = self._tokens.pop().lower()
        return lambda text: word in text

    def _take(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _error(self, reason: str) -> BadKeyword:
        fix = retype("".join(self._text.split())) or "for example -k 'mlp and not wide'"
        return BadKeyword(f"can't read -k `{self._text}`: {reason}; {fix}")
