"""The group of all commands. A subcommand's module is imported only when it is used."""

import os
from importlib import import_module
from typing import Any

import click

from shardcase import __version__
from shardcase.cli import Status

# The commands as --help lists them. Importing them for their summaries would take far longer.
_SUMMARIES = {
    "run": "Compile cases on virtual devices, and check what they expect.",
    "check": "Find the mistakes in case files, without MindSpore.",
    "list": "Print the id of each case that `run` would run, one a line.",
    "explain": "Show how the compiler shards one case: a summary, and then layer by layer.",
    "compare": "Rank cases: those that fit into the device's memory first, by estimated step time.",
    "sweep": "Compile other strategies for a case, and rank the legal ones.",
    "export": "Write one case as a short Python script, for a bug report.",
    "import": "Turn Python parallel tests into case files.",
    "diff": "Show the outcomes and plans that differ in two JSON reports.",
    "matrix": "Print a GitHub Actions matrix of partitions times versions.",
    "merge": "Join the JSON reports of a run's partitions.",
    "init": "Write a first case file into FOLDER (default: cases).",
    "schema": "Print the JSON schema of case files, for editors.",
    "doctor": "Show the versions, and prove that the virtual devices work.",
}
# Every other command is in the module of its own name. There it is called `command`.
_MODULES = {"import": "import_", "list": "list_"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        module = import_module(f"{__package__}.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _SUMMARIES and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"there is no command `{args[0]}`. {_advice(args[0])}".rstrip())
        _, command, rest = super().resolve_command(ctx, args)
        if command and "--" in rest:
            from shardcase.cli.script_options import take_script_args

            rest = take_script_args(ctx, command, rest)
        return args[0], command, rest

    def invoke(self, ctx: click.Context) -> Any:
        words = list(ctx.args)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(Status.INTERRUPTED)
        except click.NoSuchOption as error:
            from shardcase.cli.script_options import with_script_advice

            raise with_script_advice(error, words) from None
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

    if word in ("help", "version"):
        return f"Did you mean `shardcase --{word}`?"
    if "/" in word or ".y" in word or word.endswith(".py") or os.path.isdir(word):  # noqa: PTH112
        return f"To run it: shardcase run {word}"
    return did_you_mean(word, _SUMMARIES).capitalize()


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
    """Check how MindSpore's real parallel compiler shards a model, with no accelerator.

    \b
    A YAML case:           shardcase init && shardcase run cases/mlp.yaml
    Your training script:  shardcase run train.py --devices 8
    A MindFormers config:  shardcase run config.yaml --python ENVIRONMENT

    Exit status: 0 all cases are good; 1 a case is not good; 2 wrong usage, no case found, or an
    output that can't be written; 3 MindSpore can't be used here; 130 interrupted.
    """
