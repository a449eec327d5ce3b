import json
import math
import re

import click

from shardcase.cli.counts import count_up_to
from shardcase.engine.virtual.support import NEWEST, UnsupportedError, check_release

_MOST_JOBS = 256
"""GitHub's limit for one matrix."""
_VERSION = re.compile(r"[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,3})?((a|b|rc|\.post|\.dev)[0-9]+)?")


def _versions(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    versions = [version for value in values for version in value.replace(",", " ").split()]
    for version in versions:
        if not _VERSION.fullmatch(version):
            raise click.BadParameter(f"{version!a} is no version. Write it like 2.10.0.")
        try:
            check_release(version)
        except UnsupportedError as error:
            raise click.BadParameter(str(error).partition(" Run:")[0]) from None
    if not versions:
        raise click.BadParameter("give a version, such as 2.10.0.")
    return list(dict.fromkeys(versions))


@click.command("matrix")
@click.argument("paths", nargs=-1)
@click.option(
    "-n",
    "--partitions",
    type=count_up_to(),
    metavar="N",
    help="Jobs for each version.  [default: as PATHS need, or else 1]",
)
@click.option(
    "--cases-per-job",
    type=count_up_to(),
    default=500,
    show_default=True,
    metavar="N",
    help="Without --partitions, the cases in PATHS are cut into jobs of about this size.",
)
@click.option(
    "--mindspore",
    "versions",
    multiple=True,
    default=["{}.{}.0".format(*NEWEST)],
    show_default=True,
    callback=_versions,
    metavar="VERSION",
    help="Repeat it, or separate versions by commas.",
)
def command(
    paths: tuple[str, ...], partitions: int | None, cases_per_job: int, versions: list[str]
) -> None:
    """Print a GitHub Actions matrix of partitions times versions.

    The output is one line of JSON for `fromJSON`. Each job gets `matrix.partition`, which is
    for `shardcase run --partition`, `matrix.index` and `matrix.mindspore`.
    """
    most = max(_MOST_JOBS // len(versions), 1)
    needed = math.ceil(_count_cases(paths) / cases_per_job) if paths else 1
    partitions = partitions or min(needed, most)
    if partitions * len(versions) > _MOST_JOBS:
        raise click.UsageError(
            f"that makes {partitions * len(versions)} jobs, and a GitHub matrix holds"
            f" {_MOST_JOBS} at most. Use --partitions {most} or fewer."
        )
    jobs = [
        {"mindspore": version, "partition": f"{index}/{partitions}", "index": index}
        for version in versions
        for index in range(1, partitions + 1)
    ]
    click.echo(json.dumps({"include": jobs}, separators=(",", ":")))


def _count_cases(paths: tuple[str, ...]) -> int:
    from shardcase.case import load
    from shardcase.case.named_code import NamedCode
    from shardcase.cli.script_options import no_case_found

    if total := sum(1 for _ in load(paths, named=NamedCode(paths, devices=1))):
        return total
    raise no_case_found()
