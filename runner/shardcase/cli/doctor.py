"""`shardcase doctor`: the versions in use, and proof that the compiler shards and refuses here."""

import platform
import sys

import click

from shardcase import __version__, api
from shardcase.cli.shared_options import python_option
from shardcase.engine.virtual.support import INSTALL
from shardcase.report.terminal import echo
from shardcase.run.proof import proof_cases


@click.command()
@python_option
def command(python: str | None) -> None:
    """Show the versions, and prove that the virtual devices work."""
    echo(f"shardcase  {__version__}")
    echo(f"platform   {platform.platform()}")
    if python is None:
        echo(f"Python     {platform.python_version()}  {sys.executable}")
    with api.Session(api.Options(jobs=1, cache=None, python=python)) as session:
        found = session.installation
        if python is not None:
            echo(f"Python     {found.python}  {found.executable}")
        echo(f"MindSpore  {found.mindspore}  {found.folder}")
        echo(f"numpy      {found.numpy}\n")
        cases = proof_cases()
        results = list(session.run(cases))
    for case, result in zip(cases, results, strict=True):
        echo(f"{'ok ' if result.outcome.good else 'NOT'}  {case.description}")
        if not result.outcome.good:
            echo(api.result_text(result))
    if not all(result.outcome.good for result in results):
        raise api.UnsupportedError(
            "this MindSpore does not behave as its released wheels do. Install one in a fresh "
            f"environment: {INSTALL}"
        )
    echo("\nshardcase works here.")
