"""`skip` and `xfail`. A mark hides a failure, so a typo must never make one."""

import re
from typing import Any

from shardcase.case import limits
from shardcase.case.case import Mark
from shardcase.case.expand.arithmetic import formula
from shardcase.case.findings import Findings
from shardcase.case.grammar.case_keys import MarkModel
from shardcase.case.typos.lookalikes import plain, retype, words
from shardcase.case.yaml.scalars import reads_as_boolean
from shardcase.problem import Keys

_KEY_IN_REASON = re.compile(r"""^｛?reason：|[，\s](mindspore：\s*["'“‘<>=＜＞!~\d]|if：\s*\$)""")
_COMPARISON = re.compile(r"[<>]|[=!]=|\b(in|not|and|or)\b")


def build_mark(
    model: MarkModel | str | bool | None, key: str, written: Any, findings: Findings
) -> Mark | None:
    """`written` is the value before vars were put in."""
    if model is None or isinstance(model, bool):
        return None
    reason = model if isinstance(model, str) else model.reason
    if not reason.strip():
        findings.error((key,), f"`{key}` needs a reason", "say why, in a few words")
    elif found := _KEY_IN_REASON.search(reason):
        message = f"a key of `{key}` was read as a part of its reason"
        findings.error((key,), message, retype(found[0]))
    if isinstance(model, str):
        _check_is_reason(reason, key, written, findings)
        return Mark(reason)
    versions = model.mindspore and _versions(model.mindspore, (key, "mindspore"), findings)
    return Mark(reason, versions or None) if model.if_ else None


def _check_is_reason(reason: str, key: str, written: Any, findings: Findings) -> None:
    meant = words(plain(reason).partition("#")[0].rstrip(". "))  # without punctuation or comment
    if reads_as_boolean(reason) or (len(meant) == 1 and reads_as_boolean(meant[0])):
        message = (
            f"`{reason.strip()}` would be the reason for `{key}`: it is text, not true or false"
        )
        fix = f"write `{key}: false` to turn it off, or say why it is on"
        findings.error((key,), message, "; ".join(filter(None, [retype(reason), fix])))
    elif "$" in str(written) and _COMPARISON.search(written) and formula(written, True):
        message = f"this condition would be the reason for `{key}`, whether it holds or not"
        findings.error((key,), message, f"write `{key}: {{reason: ..., if: {written}}}`")


def _versions(written: str, keys: Keys, findings: Findings) -> str:
    from packaging.specifiers import SpecifierSet  # slow to import, and seldom needed

    fix = 'for example `mindspore: ">=2.9"` or `mindspore: ">=2.8,<2.10"`'
    if len(written) > limits.VERSION_LENGTH:
        message = f"`mindspore` is longer than the limit of {limits.VERSION_LENGTH} characters"
        findings.error(keys, message, fix)
        return ""
    findings.spend(len(written), keys)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)*", written):
        return f"=={written}.*"
    try:
        is_valid = len(SpecifierSet(written)) > 0 and written.isascii()
    except ValueError:
        is_valid = False
    if not is_valid:
        findings.error(keys, f"`{written}` is not a version condition", fix)
    return written
