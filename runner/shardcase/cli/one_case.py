"""The CASE argument of the commands that take exactly one."""

from itertools import islice

from shardcase.api import CaseNotFound, load
from shardcase.case.case import Case, InvalidCase
from shardcase.report.escape import safe

_MOST_LISTED = 10


def load_one(path: str, *, allow_import: bool = False) -> Case | InvalidCase:
    """Raises CaseNotFound unless the path, or id, names one case."""
    cases = list(islice(load(path, allow_import=allow_import), _MOST_LISTED + 1))
    if len(cases) == 1:
        return cases[0]
    if not cases:
        raise CaseNotFound(safe(f"there is no case in {path}."))
    lines = [f"{path} holds several cases. Name one of them:"]
    lines += [f"  {case.id}" for case in cases[:_MOST_LISTED]]
    if len(cases) > _MOST_LISTED:
        lines.append("  ... `shardcase list` shows them all.")
    raise CaseNotFound("\n".join(map(safe, lines)))
