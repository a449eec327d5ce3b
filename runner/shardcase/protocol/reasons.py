"""MindSpore's own reason for a refusal. It is mostly in the log, among much that is not."""

import re
from collections.abc import Iterable

from shardcase.protocol.answers import Refusal

# [ERROR] PARALLEL(pid,thread,python):2026-01-02-03:04:05.678.901 [file.cc:12] Function] text
_HEADER = re.compile(r"^\[[A-Z]+\] \w+\(.*?\):[\d.:-]+ \[.*?:\d+\] (?:[^\]]{1,60}\] )?")
_OPERATOR = re.compile(r"^\w+Info\d+ ?: ?")
_NOISE = re.compile(
    r"deprecated|will soon not be used|Can not find the loss cnode|do nothing for split sens"
    r"|In eval/predict net|redistribution cost occurs|Inconsistency occurred at edge"
    r"|Something went wrong during the graph parsing|SAPP algorithm uses|less mem vpp"
)
# Each caller on the way up reports that its callee failed.
_ECHO = re.compile(
    r"^(?:[\w:]+ ){0,4}failed[.!]?$|^invalid origin tensor layout|^The in_layout configured incorr"
    r"|^Exception happened|infer failed, failed info|^The output strategy is invalid",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"^RuntimeError: (?:Failure: ?operator .* failed|[Pp]arallel init failed)"
)
_MOST = 3


def log_messages(log: Iterable[str]) -> list[str]:
    """Without headers, and without what MindSpore also says when all is well."""
    return [_HEADER.sub("", line).strip() for line in log if not _NOISE.search(line)]


def reasons(refusal: Refusal) -> list[str]:
    """The lines that tell why, the most telling first. Never empty."""
    errors = [line for line in refusal.log if not line.startswith("[WARNING]")]
    warnings = [line for line in refusal.log if line.startswith("[WARNING] PARALLEL")]
    said = [line.strip() for line in refusal.exception.split("\n") if line.strip()]
    exception = " ".join(line for line in said if not line.startswith("at "))
    if _SAYS_NOTHING.match(exception):
        found = _telling(errors) or _telling(warnings)[-_MOST:] or [exception]
    else:
        found = [exception, *(line for line in _telling(errors) if line not in exception)]
    return [_plain(line) for line in found[:_MOST]]


def _telling(log: Iterable[str]) -> list[str]:
    messages = (_OPERATOR.sub("", message) for message in log_messages(log))
    return list(dict.fromkeys(text for text in messages if text and not _ECHO.search(text)))


def _plain(line: str) -> str:
    """The numbers in operator names differ with the order of compiles."""
    line = re.sub(r" node: ?@\w*shardcase_cell_.*", "", line)  # a node of the generated code
    return re.sub(r"(?<=[A-Za-z\d]Info)\d+", "", line).replace("[const vector]", "")
