"""The CASE argument of the commands that take exactly one."""

from itertools import islice

from shardcase.case.case import Case, InvalidCase
from shardcase.case.loading import is_code, load
from shardcase.cli.script_options import named_code
from shardcase.files import is_file
from shardcase.problem import CaseNotFound
from shardcase.report.escape import safe

_MOST_LISTED = 10


def load_net(path: str, command: str, *, allow_import: bool = False) -> Case | InvalidCase:
    """Like `load_one`, for a command that needs the case's net as YAML layers."""
    case = None if is_file(path) and is_code(path) else load_one(path, allow_import=True)
    if case is None or (isinstance(case, Case) and case.code):
        reason = f"`{command}` works on a net of YAML layers, not on a script or a config: {path}"
        raise CaseNotFound(safe(reason))
    is_plain = isinstance(case, Case) and not case.program.imports_code
    return case if allow_import or is_plain else load_one(path)


def load_one(path: str, *, allow_import: bool = False) -> Case | InvalidCase:
    """Raises CaseNotFound unless the path, or id, names one case."""
    loaded = load(path, allow_import=allow_import, named=named_code([path]))
    cases = list(islice(loaded, _MOST_LISTED + 1))
    if len(cases) == 1:
        return cases[0]
    if not cases:
        raise CaseNotFound(safe(f"there is no case in {path}."))
    lines = [f"{path} holds several cases. Name one of them:"]
    lines += [f"  {case.id}" for case in cases[:_MOST_LISTED]]
    if len(cases) > _MOST_LISTED:
        lines.append("  ... `shardcase list` shows them all.")
    raise CaseNotFound("\n".join(map(safe, lines)))
