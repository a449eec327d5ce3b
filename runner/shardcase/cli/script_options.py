"""`--devices` and the words after `--`: what a script that is named as a PATH needs."""

from collections.abc import Sequence

import click

from shardcase.case.loading import is_code
from shardcase.case.named_code import NamedCode, is_script
from shardcase.cli.counts import count_up_to
from shardcase.files import is_file
from shardcase.problem import CaseNotFound

_DEVICES, _ARGS = "shardcase.devices", "shardcase.script_args"


def _keep_devices(ctx: click.Context, _: click.Parameter, devices: int | None) -> None:
    ctx.meta[_DEVICES] = devices


script_options = click.option(
    "--devices",
    type=count_up_to(),
    metavar="N",
    expose_value=False,
    callback=_keep_devices,
    help="The number of devices, for a script or a config that you name directly.",
)
"""The command gets the values from `named_code`."""


def named_code(paths: Sequence[str]) -> NamedCode:
    """What the running command says about the scripts and configs among its paths."""
    ctx = click.get_current_context(silent=True)
    given = ctx.meta if ctx else {}
    if given.get(_DEVICES) and all(not is_file(path) or not is_code(path) for path in paths):
        from shardcase.case.loading import files_of

        files_of(paths)  # a misspelt name of a script is the more likely mistake
        raise click.UsageError(
            "--devices is for a script or a MindFormers config that you name directly. "
            "A case file has `parallel: {device_num: 8}`."
        )
    return NamedCode(paths, given.get(_DEVICES), given.get(_ARGS, ()))


def no_case_found(*, selecting: bool = False) -> CaseNotFound:
    """The error for paths that hold no case. `selecting` says that the command has -k and --tag."""
    return CaseNotFound(
        f"no case found. Check the paths{', and any -k or --tag' * selecting}. "
        "For a script or a MindFormers config, name the file itself, and not its folder."
    )


def take_script_args(ctx: click.Context, command: click.Command, words: list[str]) -> list[str]:
    """The words before `--`, if a script is among them. The rest is kept for that script."""
    end = words.index("--")
    if not _script_among(words[:end], command):
        return words
    ctx.meta[_ARGS] = words[end + 1 :]
    return words[:end]


def with_script_advice(error: click.NoSuchOption, words: Sequence[str]) -> click.UsageError:
    """An option that we don't know is probably meant for the script, if one is named."""
    script = error.ctx and _script_among(words, error.ctx.command)
    if not script:
        return error
    advice = f"Options for {script} go last, after `--`: ... -- {error.option_name} ..."
    return click.UsageError(f"{error.format_message()}\n{advice}", error.ctx)


def _script_among(words: Sequence[str], command: click.Command) -> str | None:
    takes_scripts = any(param.name == "devices" for param in command.params)
    return next(filter(is_script, words), None) if takes_scripts else None
