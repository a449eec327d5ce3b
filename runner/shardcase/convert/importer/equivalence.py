"""Compares what the compiler made of a case with what it made of the original test."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import zip_longest

from shardcase.protocol.answers import Refusal
from shardcase.protocol.reasons import reasons
from shardcase.protocol.tracing import Fingerprint
from shardcase.run.log import complaints

_LONGEST_PATTERN = 120
_MOST_READ = 600
# The parts of a message that name nodes, scopes, generated files and addresses.
_NAMES = re.compile(
    r"\S*(?:Default|Gradients)/\S*|\S*@.*|\bCNode_.*|(?<=[a-zA-Z])Info\d+|-op\d+|0x[0-9a-f]+"
)


def difference(original: Fingerprint | Refusal, ours: Fingerprint | Refusal) -> str | None:
    """The first difference in words, or None if there is none."""
    if isinstance(original, Refusal):
        if not isinstance(ours, Refusal):
            return "MindSpore refuses the test, but not the case"
        for theirs, mine in zip_longest(_reason_texts(original), _reason_texts(ours)):
            if theirs != mine:
                return f"the refusals differ: `{theirs or ''}` became `{mine or ''}`"
        return None
    if isinstance(ours, Refusal):
        return f"MindSpore refuses the case, but not the test: {_reason_texts(ours)[0]}"
    if changed := _change(original.strategies, ours.strategies):
        return f"the applied strategies differ: {changed}"
    for path in sorted({*original.layouts, *ours.layouts}):
        if (theirs := original.layouts.get(path, "")) != (mine := ours.layouts.get(path, "")):
            return f"the slices differ: `{path}` {theirs or 'whole'} became {mine or 'whole'}"
    if changed := _change(original.operators, ours.operators):
        return f"the final graphs differ: {changed}"
    return None


def with_paths(original: Fingerprint | Refusal, paths: Mapping[str, str]) -> Fingerprint | Refusal:
    """Replaces the test's parameter names in a refusal with the case's names."""
    if not isinstance(original, Refusal) or not paths:
        return original
    names = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    named = re.compile(rf"(?i:(param\w*:? (?:name:? )?['\"]?))({names})(?![\w.]\w)\b")
    exception, *log = (
        named.sub(lambda found: found[1] + paths[found[2]], text)
        for text in (original.exception, *original.log)
    )
    return replace(original, exception=exception, log=tuple(log))


def error_pattern(refusal: Refusal) -> str:
    """The longest part of the compiler's reason that it prints word for word, without names."""
    brief = _without_stacks(refusal)
    parts = _NAMES.split(reasons(brief)[0])
    lines = [*brief.exception.splitlines(), *refusal.log]
    common = (_longest_common_text(part, line) for part in parts for line in lines)
    text = max(common, key=len).strip(" ,.:;")
    if len(text) > _LONGEST_PATTERN:
        text = text[:_LONGEST_PATTERN].rpartition(" ")[0] or text[:_LONGEST_PATTERN]
    return re.sub(r"[\\^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _longest_common_text(part: str, line: str) -> str:
    found = SequenceMatcher(None, part[:_MOST_READ], line[:_MOST_READ], False).find_longest_match()
    return part[found.a : found.a + found.size]


def _without_stacks(refusal: Refusal) -> Refusal:
    exception = refusal.exception.partition("\n-------")[0].strip()
    return replace(refusal, exception=exception, log=complaints(refusal.log))


def _reason_texts(refusal: Refusal) -> list[str]:
    refusal = _without_stacks(refusal)
    texts = (*reasons(refusal), refusal.exception.partition("\n")[0])
    return list(dict.fromkeys(_NAMES.sub("", text) for text in texts))


def _change(original: Mapping[str, int], ours: Mapping[str, int]) -> str:
    theirs, mine = Counter(original), Counter(ours)
    sides = {"only the test has": theirs - mine, "only the case has": mine - theirs}
    return "; ".join(
        f"{label} {next(iter(extra))}" + (f" and {extra.total() - 1} more" * (extra.total() > 1))
        for label, extra in sides.items()
        if extra
    )
