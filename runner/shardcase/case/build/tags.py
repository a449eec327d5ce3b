"""The words that `--tag` selects by."""

import re
from typing import Any

from shardcase.case.findings import Findings
from shardcase.case.typos.lookalikes import is_mistyped, is_smart_quoted, retype, words

_WIDE_SEPARATOR = re.compile("[，、；]")


def tags_of(written: Any) -> tuple[str, ...]:
    if isinstance(written, str):
        return tuple(written.replace(",", " ").split())
    return tuple(tag for tag in written if isinstance(tag, str)) if type(written) is list else ()


def meant_tags(written: Any) -> tuple[str, ...]:
    """The tags without their typos, so that `--tag` selects an invalid case and shows it."""
    return tuple(
        word for tag in tags_of(written) for word in (words(tag) if tag_fix(tag) else [tag])
    )


def tag_fix(tag: str) -> str:
    """Advice on what to retype. It is empty for a valid tag, which may have Chinese punctuation."""
    if is_mistyped(tag) or is_smart_quoted(tag) or tag.startswith("【"):
        return retype(tag)
    return retype("".join(_WIDE_SEPARATOR.findall(tag)))


def build_tags(written: list[str] | str, findings: Findings) -> tuple[str, ...]:
    tags = tags_of(written)
    for index, tag in enumerate(tags):
        if fix := tag_fix(tag):
            findings.error(("tags", index), f"`{tag}` would be one tag, exactly as written", fix)
    return tags
