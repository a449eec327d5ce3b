import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardcase.api import Options, Session
from shardcase.case.case import Case, Expectations
from shardcase.cli import Status
from shardcase.cli.one_case import load_one
from shardcase.cli.progress import showing_progress
from shardcase.cli.script_options import script_options
from shardcase.cli.shared_options import allow_import_option, session_options
from shardcase.files import write_atomically
from shardcase.protocol.answers import Refusal, Reply
from shardcase.protocol.plan import Plan
from shardcase.report.contents import Entry, entry_of
from shardcase.report.escape import safe
from shardcase.report.terminal import echo, style_of
from shardcase.report.wording import Style, problem_text, wrapped
from shardcase.run import scratch
from shardcase.verdict.judging import Rules, judge
from shardcase.verdict.result import Result
from shardcase.words import did_you_mean

if TYPE_CHECKING:
    from shardcase.report.explanation.placement import Placement

_WIDEST = 120
_MOST_LINES_UNASKED = 120


@click.command("explain")
@click.argument("case_id", metavar="CASE")
@click.option(
    "--rank",
    "ranks",
    multiple=True,
    metavar="N",
    help="A rank to compile, or `all`; repeatable.  [default: the case's]",
)
@click.option(
    "--layer",
    "patterns",
    multiple=True,
    metavar="NAME",
    help="Show only this layer, such as blocks.0 or '*.up'; repeatable.",
)
@click.option(
    "--detail/--no-detail",
    default=None,
    help="Show every layer after the summary, or none.  [default: if they take few lines]",
)
@click.option(
    "--ir",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    metavar="DIR",
    help="Keep MindSpore's own dumps in DIR/rank_N.",
)
@script_options
@allow_import_option
@session_options
def command(
    case_id: str,
    ranks: tuple[str, ...],
    patterns: tuple[str, ...],
    detail: bool | None,
    ir: Path | None,
    allow_import: bool,
    options: Options,
) -> None:
    """Show how the compiler shards one case: a summary, and then layer by layer.

    The summary has the totals, the largest collectives and the estimated costs. For each layer
    it shows the strategy, which ranks hold which block, and why each collective is there.
    It does not check `expect`; `run` does.

    CASE is a case file with one case, a case id, a script, or a MindFormers config.

    Exit status: 0 the case compiles, or is refused as it expects; 1 otherwise.
    """
    from shardcase.report.explanation.placement import Placement
    from shardcase.report.explanation.views import setting
    from shardcase.report.net import net_of

    style = style_of(sys.stdout)
    style = replace(style, columns=min(style.columns, _WIDEST) if sys.stdout.isatty() else 80)
    case = load_one(case_id, allow_import=allow_import)
    if not isinstance(case, Case):
        lines = [*wrapped(f"INVALID {case.id}", style, "", "  ", "red")]
        lines += [problem_text(each, style, wrap=True) for each in case.problems]
        echo("\n".join(lines), painted=True)
        raise SystemExit(Status.NOT_GOOD)
    case = replace(case, ranks=_ranks(ranks, case), skip=None, xfail=None)
    if case.code is None:  # a typo should not wait for the compile
        _check_layers(patterns, Placement(net_of(case.program), ()), compiled=False)
    with (
        _dumps_for(ir) as dumps,
        Session(options) as session,
        showing_progress(session),
        session.inquiry(case, str(dumps.absolute()) if dumps else None) as inquiry,
    ):

        def judged(expect: Expectations) -> Result:  # the inquiry compiles only once
            rules = Rules(session.mindspore)
            return judge(replace(inquiry.case, expect=expect), inquiry.ask, rules, inquiry)

        result = judged(Expectations())
        expected = result.refusal and judged(Expectations(case.expect.errors)).outcome.good

    entry = entry_of(replace(result, case=case))  # with the case's own `max_memory`
    plans = result.plans or _shapes_before_refusal(inquiry.replies.values())
    placement = Placement(net_of(case.program, case.code, plans), plans)
    if result.plans:
        _check_layers(patterns, placement, compiled=True)
    lines = [*wrapped(case.id, style, "", "  ", "bold")]
    lines += wrapped(f"{setting(placement)}; MindSpore {session.mindspore}", style, "", "  ")
    lines += _plan_lines(placement, entry, patterns, detail, style)
    for note in (note for note in entry.notes if note != entry.fit_note):
        lines += ["", *wrapped(f"note: {note}", style, "", "  ")]
    if not result.outcome.good:
        refused = "REFUSED, as the case expects" if expected else "REFUSED"
        lines += ["", style.paint(refused if result.refusal else result.outcome.upper(), "red")]
    elif result.warnings:
        lines.append("")
    lines += [problem_text(each, style, wrap=True) for each in result.problems]
    lines += [problem_text(each, style, wrap=True, warning=True) for each in result.warnings]
    lines += [style.paint(f"| {line}", "dim") for line in result.log]
    if ir:
        kept = f"MindSpore's dumps are in {ir}" if any(ir.iterdir()) else "MindSpore made no dump."
        lines += ["", style.paint(kept)]
    echo("\n".join(lines), painted=True)
    raise SystemExit(Status.GOOD if result.outcome.good or expected else Status.NOT_GOOD)


def _check_layers(patterns: Sequence[str], placement: "Placement", *, compiled: bool) -> None:
    """Only the plan knows the names inside a layer that is more than one operator."""
    from shardcase.report.explanation.views import is_chosen

    flat = placement.flat
    if not compiled and any(each.written.kind != "op" for each in flat.layers.values()):
        return
    known = [*flat.layers, *flat.tensors, *placement.operators, *placement.stored]
    for pattern in patterns:
        if not any(is_chosen(path, [pattern]) for path in known):
            advice = did_you_mean(pattern, known).replace("did", "Did", 1)
            message = safe(f"the case has no layer `{pattern}`. {advice}".rstrip())
            raise click.BadParameter(message, param_hint="--layer")


def _plan_lines(
    placement: "Placement", entry: Entry, patterns: Sequence[str], detail: bool | None, style: Style
) -> Iterator[str]:
    from shardcase.report.explanation.lines import explanation_lines
    from shardcase.report.explanation.summary_lines import summary_lines, totals_lines
    from shardcase.report.explanation.views import explain

    if entry.plans and patterns:
        yield from totals_lines(placement, style)
    elif entry.plans:
        yield from summary_lines(placement, entry, style)
    if detail is False:
        return
    explanation = explain(placement, patterns, compiled=bool(entry.plans))
    lines = list(explanation_lines(explanation, style))
    if detail or patterns or len(lines) <= _MOST_LINES_UNASKED:
        yield from lines
    else:
        text = f"The detail takes {len(lines):,} lines. `--detail` shows it"
        text += ", and `--layer NAME` a part of it." if explanation.layers else "."
        yield from ("", *wrapped(text, style, "", ""))


def _shapes_before_refusal(replies: Iterable[Reply]) -> tuple[Plan, ...]:
    """The first refusal is that of the case itself. Later ones are those of changed copies."""
    refusals = (reply.answer for reply in replies if isinstance(reply.answer, Refusal))
    return tuple(Plan(each.rank, layers=each.layers) for each in islice(refusals, 1))


def _ranks(given: tuple[str, ...], case: Case) -> tuple[int, ...]:
    devices = range(case.program.device_num)
    words = [word.strip() for value in given for word in value.split(",")]
    for word in words:
        if word != "all" and not (word.isdecimal() and len(word) < 10 and int(word) in devices):
            message = safe(f"there is no rank `{word}`. Give 0 to {devices[-1]}, or `all`.")
            raise click.BadParameter(message, param_hint="--rank")
    return tuple(devices if "all" in words else sorted(set(map(int, words)))) or case.ranks


@contextmanager
def _dumps_for(folder: Path | None) -> Iterator[Path | None]:
    """A temporary folder for a worker's dumps, which are copied to `folder` afterwards.

    If the worker wrote there itself, a full disk would look like a refusal.
    """
    if folder is None:
        yield None
        return
    with _writing_into(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    with tempfile.TemporaryDirectory(prefix="shardcase-", dir=scratch.choose().parent) as dumps:
        yield Path(dumps)
        with _writing_into(folder):
            for dump in filter(Path.is_file, Path(dumps).rglob("*")):
                kept = folder / dump.relative_to(dumps)
                kept.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(kept, dump.read_bytes())


@contextmanager
def _writing_into(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = safe(f"can't write into {folder}: {error.strerror}.")
        raise click.BadParameter(message, param_hint="--ir") from None
