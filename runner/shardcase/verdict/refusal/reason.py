"""MindSpore's own reason for a refusal. It is mostly in the log, among much that is not."""

import re
from collections.abc import Iterable

from shardcase.protocol.answers import Refusal

# [ERROR] PARALLEL(pid,thread,python):2026-01-02-03:04:05.678.901 [file.cc:12] Function] text
_LOG_LINE = re.compile(r"\[(?P<level>[A-Z]+)\] \w+\(.*?\):[\d.:-]+ \[.*?:\d+\] (?:[^\s\]]+\] )?")


def log_messages(log: Iterable[str]) -> list[str]:
    return [_LOG_LINE.sub("", line, count=1).strip() for line in log if "deprecated" not in line]


def reasons(refusal: Refusal) -> list[str]:
    return [*log_messages(refusal.log), refusal.exception.split("\n")[0]]
