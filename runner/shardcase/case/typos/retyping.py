"""Whether a mistake comes from a full-width character or a smart quote."""

import re
from collections.abc import Iterator
from typing import Any

from shardcase.case.typos.lookalikes import is_mistyped, lookalikes, plain, retype
from shardcase.problem import Finding

_PROSE_KEYS = ("description", "reason", "skip", "xfail")
_SEPARATORS = set("，、：")
_QUOTED = re.compile("`([^`]+)`")


def retyping_fix(finding: Finding, written: str, data: dict[str, Any]) -> str:
    """Advice to retype the lookalikes in `written`. Without any, it is the finding's own fix."""
    suspects = " ".join([written, *_QUOTED.findall(finding.message)])
    keys, fix = finding.keys, finding.fix
    is_prose = bool(keys) and keys[-1] in _PROSE_KEYS and not is_mistyped(written)
    if not lookalikes(suspects) or is_prose or re.search("replace the|invisible", fix):
        return fix
    intended: set[str] = set()
    for name in _chinese_names(data):
        suspects = suspects.replace(name, "")
        intended.update(set(name) - _SEPARATORS)
    advice = retype(suspects, intended)
    # In Chinese text a lookalike may be intended, so the other fix is shown too.
    return advice if is_mistyped(suspects) and advice else "; ".join(filter(None, [advice, fix]))


def _chinese_names(net: Any) -> Iterator[str]:
    """The names whose full-width punctuation is a part of real text."""
    for section in ("inputs", "params", "consts", "layers", "cells", "cases", "mesh"):
        entries = net.get(section) if isinstance(net, dict) else None
        for name, value in entries.items() if isinstance(entries, dict) else ():
            if value is not None and lookalikes(name) and name == name.strip():
                yield from [] if plain(name).isascii() else [name]
            if section == "cells":
                yield from _chinese_names(value)
