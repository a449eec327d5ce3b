"""The group of all commands. A subcommand's module is imported only when it is used."""

from importlib import import_module
from typing import Any

import click

from shardcase import __version__
from shardcase.cli import Status

# In the order of --help. Each module has a click command called `command`.
_MODULES = {
    "run": "run",
    "check": "check",
    "list": "list_",
    "explain": "explain",
    "compare": "compare",
    "sweep": "sweep",
    "export": "export",
    "import": "import_",
    "diff": "diff",
    "matrix": "matrix",
    "merge": "merge",
    "init": "init",
    "schema": "schema",
    "doctor": "doctor",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = import_module(f"{__package__}.{_MODULES[cmd_name]}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"there is no command `{args[0]}`. {_advice(args[0])}".rstrip())
        _, command, rest = super().resolve_command(ctx, args)
        if command and "--" in rest:
            from shardcase.cli.script_options import take_script_args

            rest = take_script_args(ctx, command, rest)
        return args[0], command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(Status.INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            status = _status_of(error)
            if status is None:
                raise
            from shardcase.report.terminal import echo

            echo(f"Error: {error}", err=True)
            ctx.exit(status)


def _advice(word: str) -> str:
    from shardcase.words import did_you_mean

    if "/" in word or ".y" in word or word.endswith(".py"):
        return f"To run it: shardcase run {word}"
    return did_you_mean(word, _MODULES).capitalize()


def _status_of(error: Exception) -> Status | None:
    from shardcase.engine.virtual.support import UnsupportedError

    if isinstance(error, UnsupportedError):
        return Status.NO_MINDSPORE
    from shardcase.case import BadKeyword, CaseNotFound
    from shardcase.report.contents import ReportError

    return Status.USAGE if isinstance(error, BadKeyword | CaseNotFound | ReportError) else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="shardcase")
def commands() -> None:
    """Run YAML test cases on MindSpore's real parallel compiler, with no accelerator.

    Start with `shardcase init`, then `shardcase run cases`.

    Exit status: 0 all good; 1 a case is not; 2 wrong usage, no case found, or an output that
    can't be written; 3 MindSpore can't be used here; 130 interrupted.
    """
