"""MindSpore's own reason for a refusal. It is often in the log, among many other lines."""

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
_ONLY_SAYS_FAILED = re.compile(
    r"^(?:[\w:]+ ){0,4}failed[.!]?$|^invalid origin tensor layout|^The in_layout configured incorr"
    r"|^Exception happened|infer failed, failed info|^The output strategy is invalid",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"^RuntimeError: (?:Failure: ?operator .* failed|[Pp]arallel init failed)"
)
_MOST = 3


def log_messages(log: Iterable[str]) -> list[str]:
    """The log's messages, without headers and without those that a good compile has too."""
    return [_HEADER.sub("", line).strip() for line in log if not _NOISE.search(line)]


def reasons(refusal: Refusal) -> list[str]:
    """The lines that give the reason, the most useful first. There is always at least one."""
    errors = [line for line in refusal.log if not line.startswith("[WARNING]")]
    warnings = [line for line in refusal.log if line.startswith("[WARNING] PARALLEL")]
    said = [line.strip() for line in refusal.exception.split("\n") if line.strip()]
    exception = " ".join(line for line in said if not line.startswith("at "))
    if _SAYS_NOTHING.match(exception):
        found = _useful_messages(errors) or _useful_messages(warnings)[-_MOST:] or [exception]
    else:
        found = [exception, *(line for line in _useful_messages(errors) if line not in exception)]
    return [_without_internal_names(line) for line in found[:_MOST]]


def _useful_messages(log: Iterable[str]) -> list[str]:
    messages = (_OPERATOR.sub("", message) for message in log_messages(log))
    useful = (text for text in messages if text and not _ONLY_SAYS_FAILED.search(text))
    return list(dict.fromkeys(useful))


def _without_internal_names(line: str) -> str:
    """Removes what differs between compiles, such as the numbers in operator names."""
    line = re.sub(r" node: ?@\w*shardcase_cell_.*", "", line)  # a node of the generated code
    return re.sub(r"(?<=[A-Za-z\d]Info)\d+", "", line).replace("[const vector]", "")
