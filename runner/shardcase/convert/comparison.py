"""Whether the compiler made the same of a case as of the test that it came from."""

import re
from collections import Counter
from collections.abc import Mapping

from shardcase.protocol.answers import Refusal
from shardcase.protocol.trace import Fingerprint
from shardcase.verdict.refusal.reason import reasons

_LONGEST_PATTERN = 120
# The parts of a message that name nodes, scopes, generated files and addresses.
_NAMES = re.compile(
    r"\S*(?:Default|Gradients)/\S*|\S*@.*|\bCNode_.*|(?<=[a-zA-Z])Info\d+|-op\d+|0x[0-9a-f]+"
)


def difference(original: Fingerprint | Refusal, ours: Fingerprint | Refusal) -> str | None:
    """None if they are equal. Otherwise the first thing that is not."""
    if isinstance(original, Refusal):
        if not isinstance(ours, Refusal):
            return "MindSpore refuses the test, but not the case"
        if _said(original) != _said(ours):
            theirs, mine = next(
                pair
                for pair in zip((*_said(original), ""), (*_said(ours), ""), strict=False)
                if pair[0] != pair[1]
            )
            return f"the refusals differ: `{theirs}` became `{mine}`"
        return None
    if isinstance(ours, Refusal):
        return f"MindSpore refuses the case, but not the test: {_said(ours)[0]}"
    if changed := _change(original.strategies, ours.strategies):
        return f"the applied strategies differ: {changed}"
    for path in sorted({*original.layouts, *ours.layouts}):
        if (theirs := original.layouts.get(path, "")) != (mine := ours.layouts.get(path, "")):
            return f"the slices differ: `{path}` {theirs or 'whole'} became {mine or 'whole'}"
    if changed := _change(original.operators, ours.operators):
        return f"the final graphs differ: {changed}"
    return None


def error_pattern(refusal: Refusal) -> str:
    """The compiler's reason, up to where it starts naming nodes."""
    reason = re.sub(r"^.*?\w+Info\d+\W*", "", reasons(refusal)[0]) or reasons(refusal)[0]
    text = max(_NAMES.split(reason), key=len).strip(" ,.:;")
    if len(text) > _LONGEST_PATTERN:
        text = text[:_LONGEST_PATTERN].rpartition(" ")[0] or text[:_LONGEST_PATTERN]
    return re.sub(r"[\\^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _said(refusal: Refusal) -> list[str]:
    first_line = refusal.exception.partition("\n")[0]
    return list(dict.fromkeys(_NAMES.sub("", text) for text in (*reasons(refusal), first_line)))


def _change(original: Mapping[str, int], ours: Mapping[str, int]) -> str:
    theirs, mine = Counter(original), Counter(ours)
    sides = {"only the test has": theirs - mine, "only the case has": mine - theirs}
    return "; ".join(
        f"{label} {next(iter(extra))}" + (f" and {extra.total() - 1} more" * (extra.total() > 1))
        for label, extra in sides.items()
        if extra
    )
