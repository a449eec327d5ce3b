"""The options that several commands share."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from shardcase.cli.counts import count_up_to
from shardcase.run.options import (
    CODE_MEMORY_LIMIT,
    CODE_TIMEOUT,
    DEFAULT_CACHE,
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_TIMEOUT,
    GIB,
    Options,
)
from shardcase.run.partition import Partition

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_UNITS = {"k": 1 << 10, "m": 1 << 20, "g": GIB, "t": 1 << 40}


def parse_seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"{text!r} is not a number of seconds above 0")
    return seconds


def parse_size(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([kmgt])(?:i?b)?", text.strip().lower())
    if not parts or not (size := int(float(parts[1]) * _UNITS[parts[2]])):
        raise ValueError(f"{text!r} is not a size such as 800M or 16G")
    return size


def parse_partition(text: str) -> Partition:
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ValueError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return Partition(int(parts[1]), int(parts[2]))


def _together(*options: _Decorator) -> _Decorator:
    """One decorator that adds several options, in this order."""

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add


OUTPUT_FILE = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
"""The type of an output option. The command must also pass the path to `guard.check_outputs`."""

python_option = click.option(
    "--python",
    metavar="EXE",
    help="Use the MindSpore (and MindFormers) of another environment: its folder or its python.",
)

allow_import_option = click.option(
    "--allow-import",
    is_flag=True,
    help="Let case files run code: scripts, configs and `import` layers.",
)

report_options = _together(
    click.option("--json", type=OUTPUT_FILE, metavar="FILE", help="Write a JSON report."),
    click.option("--junit", type=OUTPUT_FILE, metavar="FILE", help="Write a JUnit XML report."),
    click.option("--html", type=OUTPUT_FILE, metavar="FILE", help="Write a one-page HTML report."),
)

selection_options = _together(
    click.argument("paths", nargs=-1, required=True, metavar="PATH..."),
    click.option(
        "-k",
        "keyword",
        metavar="EXPR",
        help="Select by words in the id or tags: -k 'mlp and not train'.",
    ),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Select by tag; repeatable."),
    click.option(
        "--partition", type=parse_partition, metavar="I/N", help="Only part I of N, counted from 1."
    ),
)

_worker_options = _together(
    click.option(
        "-j",
        "--jobs",
        type=count_up_to(9999),
        metavar="N",
        help="How many workers run at one time.  [default: one for each core]",
    ),
    click.option(
        "--timeout",
        type=parse_seconds,
        metavar="SECONDS",
        help="The time limit for a case that has no `timeout` of its own."
        f"  [default: {DEFAULT_TIMEOUT:g}; {CODE_TIMEOUT:g} for a script or config]",
    ),
    click.option(
        "--memory-limit",
        type=parse_size,
        metavar="SIZE",
        help=f"The limit for each worker.  [default: {DEFAULT_MEMORY_LIMIT // GIB}G;"
        f" {CODE_MEMORY_LIMIT // GIB}G for a script or config]",
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option(
        "--cache-dir",
        "cache",
        type=click.Path(readable=False, path_type=Path),
        envvar="SHARDCASE_CACHE_DIR",
        metavar="DIR",
        help=f"Where the cache is.  [default: {DEFAULT_CACHE}]",
    ),
    python_option,
    click.option(
        "--scheduler", metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."
    ),
)


def session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the workers' options, and hand the command one `options: Options` in their place."""

    @functools.wraps(command)
    def with_options(*args: Any, no_cache: bool, **values: Any) -> Any:
        names = [field.name for field in dataclasses.fields(Options)]
        given = {name: value for name in names if (value := values.pop(name, None)) is not None}
        if no_cache:
            given["cache"] = None
        return command(*args, options=Options(**given), **values)

    return _worker_options(with_options)
