"""`shardcase init`: a first case file to run and to change."""

import shlex
from importlib import resources
from pathlib import Path

import click

from shardcase.files import write_atomically
from shardcase.report.terminal import echo

_STARTER = "mlp.yaml"


@click.command()
@click.argument("folder", default="cases", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a first case file into FOLDER (default: cases). Overwrites nothing."""
    path = folder / _STARTER
    text = resources.files(__package__).joinpath("starter.yaml").read_bytes()
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text)
            echo(f"Wrote {path}.")
        elif path.read_bytes() == text:
            echo(f"{path} is there already.")
        else:
            raise click.UsageError(
                f"{path} exists, and was left as it is. Name another folder: shardcase init FOLDER"
            )
    except OSError as error:
        raise click.UsageError(f"can't write {path}: {error.strerror}.") from None
    echo(f"Next: shardcase run {shlex.quote(str(path))}")
