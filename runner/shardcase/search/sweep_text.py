"""The result of a sweep as text for the terminal."""

import math
from collections.abc import Iterator, Sequence

from shardcase.protocol.metrics import MAX_MEMORY, METRICS
from shardcase.report.escape import column_widths, visible, width
from shardcase.report.notation import nested, size
from shardcase.report.wording import Style, shorten, wrapped
from shardcase.search.ranking import SweepResult
from shardcase.search.trials import Ending, Trial
from shardcase.verdict.numerics import numerics_problem
from shardcase.words import counted, listed

_COLUMNS = [metric for metric in METRICS if metric.sweep_column]
_MOST_GROUPS = 8
_MOST_WRONG = 5
_LONGEST_REASON = 300
_ENDINGS = {
    Ending.LEGAL: "legal",
    Ending.OVER_BUDGET: "over the case's budgets",
    Ending.REFUSED: "refused",
    Ending.NOT_APPLIED: "not applied",
    Ending.CRASHED: "crashed",
    Ending.TIMEOUT: "timed out",
}


def sweep_as_text(result: SweepResult, style: Style, top: int) -> str:
    parts = _Sections(result, style)
    sections = (
        parts.heading(),
        parts.ranking(top),
        parts.references(),
        parts.rejected(),
        parts.numerics(),
        parts.summary(),
    )
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines)))


class _Sections:
    def __init__(self, result: SweepResult, style: Style) -> None:
        self._result, self._style = result, style
        self._names = [visible(layer.slot.name, style.encoding) for layer in result.layers]

    def heading(self) -> Iterator[str]:
        result, program = self._result, self._result.case.program
        stages = f" in {program.stages} stages" if program.stages > 1 else ""
        limits = "".join(f", {key} {value:,}" for key, value in result.limits.items())
        yield from self._paragraph(result.case.id, "bold")
        yield from self._paragraph(
            f"{program.device_num:,} devices{stages}, step {program.step}{limits}; "
            f"MindSpore {result.mindspore}"
        )
        yield ""
        rows = [
            [name, layer.op, _number(layer.candidates), f"{layer.tried:,}", f"{layer.compiled:,}"]
            for name, layer in zip(self._names, result.layers, strict=True)
        ]
        head = ["layer", "operator", "candidates", "tried", "compile"]
        yield from self._table([head, *rows], numeric=range(2, 5))

    def ranking(self, top: int) -> Iterator[str]:
        result = self._result
        if not result.ranking:
            return
        front = {trial.choice for trial in result.front}
        best_of_each_cost = {t.cost.point: t.choice for t in reversed(result.front) if t.cost}
        rows = [
            (f"{place}{'*' if trial.choice in front else ' '}", trial)
            for place, trial in enumerate(result.ranking, 1)
            if place <= top or trial.choice in best_of_each_cost.values()
        ]
        title = "Legal, by the bytes that a rank sends and holds; * is on the Pareto front"
        yield from self._paragraph(title, "bold")
        yield from self._trials(rows, numeric_label=True)
        if more := len(result.ranking) - len(rows):
            note = f"and {more:,} more; --top and --json show them"
            yield from self._paragraph(note, "dim", "  ")

    def references(self) -> Iterator[str]:
        references = self._result.references
        yield from self._paragraph("For comparison: the case, and MindSpore's own searches", "bold")
        yield from self._trials([(name, t) for name, t in references.items() if t.cost])
        for name, trial in references.items():
            if self._only_looks_like_the_winner(trial):
                note = (
                    f"{name}: it has the strategies of 1 but other costs, because it shards "
                    "operators that are not swept in another way, or uses other layouts"
                )
                yield from self._paragraph(note, "dim", "  ")
            if trial.ending is not Ending.LEGAL:
                how = "" if trial.cost else f"{_ENDINGS[trial.ending]}: "
                reason = shorten(trial.reason, _LONGEST_REASON)
                yield from self._paragraph(f"{name}: {how}{reason}", "dim", "  ")

    def rejected(self) -> Iterator[str]:
        groups = self._result.rejected
        if groups:
            yield from self._paragraph("Not legal, by reason", "bold")
        for group in groups[:_MOST_GROUPS]:
            first = group[0]
            if first.ending is Ending.OVER_BUDGET:
                yield from self._with_count(group, first.reason)
                continue
            blamed = dict.fromkeys(map(self._blamed, group))
            layers = listed([f"`{name}`" for name in blamed if name])
            where = f" at {layers}" if layers else ""
            example = self._strategy_list(first, self._result.layer_index.get(first.blamed))
            ending = _ENDINGS[first.ending]
            yield from self._with_count(group, f"{ending}{where}, such as {example}")
            speaker = "MindSpore: " if first.ending is Ending.REFUSED else ""
            reason = shorten(first.reason, _LONGEST_REASON)
            yield from self._paragraph(speaker + reason, "dim", " " * 9)
        if rest := groups[_MOST_GROUPS:]:
            more = f"for {counted(len(rest), 'other reason')}; --json has them"
            yield from self._with_count([trial for group in rest for trial in group], more)

    def numerics(self) -> Iterator[str]:
        result = self._result
        if result.wrong:
            yield from self._paragraph("WRONG: these compile, and differ from one device", "red")
        for position, trial in enumerate(result.wrong):
            yield from self._paragraph(self._strategy_list(trial), "bold", "  ")
            problem = trial.numerics and numerics_problem(result.case, trial.numerics)
            if problem and position < _MOST_WRONG:
                for line in (problem.message, *problem.details):
                    yield from self._paragraph(line, "", "    ")
        if result.unverified:
            yield from [""] if result.wrong else []
            yield from self._paragraph("Unverified, by reason", "bold")
        for group in result.unverified[:_MOST_GROUPS]:
            assert group[0].numerics is not None
            yield from self._with_count(group, shorten(group[0].numerics.obstacle, _LONGEST_REASON))

    def summary(self) -> Iterator[str]:
        result = self._result
        counts = {text: len(result.ended(ending)) for ending, text in _ENDINGS.items()}
        ended = ", ".join(f"{n:,} {text}" for text, n in counts.items() if n or text == "legal")
        yield from self._paragraph(f"{_coverage(result)}: {ended}.", "bold")
        if result.numerics:
            unverified = sum(map(len, result.unverified))
            yield from self._paragraph(
                f"Against one device: {len(result.verified):,} verified, "
                f"{unverified:,} unverified, {len(result.wrong):,} wrong.",
                "red" if result.wrong else "bold",
            )
        for note in (*result.notes, *_advice(result)):
            yield from self._paragraph(note)

    def _trials(
        self, rows: Sequence[tuple[str, Trial]], *, numeric_label: bool = False
    ) -> Iterator[str]:
        """A table of trials. Strategies get columns if they fit, or else their own line."""
        if not rows:
            return
        head = ["", *(metric.sweep_column for metric in _COLUMNS)]
        numeric = range(0 if numeric_label else 1, len(head))
        table = [[*head, *self._names, "collectives"]]
        for label, trial in rows:
            *values, collectives = _cost(trial)
            table.append([label, *values, *self._strategies(trial), collectives])
        for wide in (table, [row[:-1] for row in table]):
            if sum(column_widths(wide)) + 2 * len(wide[0]) <= self._style.columns:
                yield from self._table(wide, numeric)
                return
        lines = self._table([[*row[: len(head)], row[-1]] for row in table], numeric)
        yield next(lines)
        for line, (_, trial) in zip(lines, rows, strict=True):
            yield line
            yield from self._paragraph(self._difference_from_winner(trial), "", " " * 6)

    def _difference_from_winner(self, trial: Trial) -> str:
        best = self._result.winner
        if best is None or best is trial:
            return self._strategy_list(trial)
        pairs = zip(self._names, self._strategies(trial), self._strategies(best), strict=True)
        changes = [f"{name} {strategy}" for name, strategy, other in pairs if strategy != other]
        if len(changes) == len(self._names):
            return ", ".join(changes)
        if changes:
            return f"as 1, but {', '.join(changes)}"
        return "as 1 in the swept layers" if self._only_looks_like_the_winner(trial) else "as 1"

    def _only_looks_like_the_winner(self, trial: Trial) -> bool:
        best = self._result.winner
        if not (best and best.cost and trial.cost):
            return False
        return trial.applied == best.applied and trial.cost.highest != best.cost.highest

    def _strategies(self, trial: Trial) -> list[str]:
        chosen = trial.choice
        shown = trial.applied if trial.compiles else chosen
        has_layout = [layer.slot.may_have_a_layout for layer in self._result.layers]
        own = trial in self._result.trials if None in chosen else False
        return [
            (nested(strategy).replace(" ", "") if any(strategy or ()) else "-")
            + (" (as written)" if own and wanted is None and layout else "")
            for strategy, wanted, layout in zip(shown, chosen, has_layout, strict=True)
        ]

    def _strategy_list(self, trial: Trial, only: int | None = None) -> str:
        pairs = [f"{n} {s}" for n, s in zip(self._names, self._strategies(trial), strict=True)]
        return ", ".join(pairs if only is None else [pairs[only]])

    def _blamed(self, trial: Trial) -> str | None:
        index = self._result.layer_index.get(trial.blamed)
        return trial.blamed if index is None else self._names[index]

    def _table(self, rows: Sequence[Sequence[str]], numeric: range) -> Iterator[str]:
        widths = column_widths(rows)
        for position, row in enumerate(rows):
            cells = []
            for column, cell in enumerate(row):
                gap = " " * (widths[column] - width(cell))
                cells.append(gap + cell if column in numeric else cell + gap)
            yield self._style.paint(f"  {'  '.join(cells)}".rstrip(), "" if position else "dim")

    def _with_count(self, group: Sequence[Trial], text: str) -> Iterator[str]:
        return wrapped(text, self._style, f"{len(group):7,}  ", " " * 9)

    def _paragraph(self, text: str, look: str = "", indent: str = "") -> Iterator[str]:
        return wrapped(text, self._style, indent, indent, look)


def _coverage(result: SweepResult) -> str:
    tried, space = f"{len(result.trials):,}", _number(result.candidates)
    if result.interrupted:
        return f"Interrupted after {tried} of {space} candidates"
    if result.coverage == "enumerated":
        return f"Enumerated all {space} candidates"
    if result.coverage == "combined":
        return (
            "Compiled each layer's every candidate, then every combination of those that "
            f"compile, {tried} in all"
        )
    return f"Searched, not enumerated: {tried} of {space} candidates (--budget {result.budget})"


def _advice(result: SweepResult) -> Iterator[str]:
    winner = result.winner
    costs = [trial.cost for trial in result.ended(Ending.OVER_BUDGET) if trial.cost]
    if winner is None and costs:
        lowest = [
            f"{metric.noun} {min(known):,}"
            for metric in _COLUMNS
            if (known := [n for cost in costs if (n := cost.highest[metric.name]) is not None])
        ]
        yield f"Nothing kept the case's budgets. The lowest values were: {', '.join(lowest)}."
    if winner is None:
        return
    limit, peak = result.limits.get(MAX_MEMORY), winner.cost.peak if winner.cost else None
    if limit and peak is not None:
        room = limit - peak
        yield f"The first leaves {size(room)} of `{MAX_MEMORY}` free, which is {room / limit:.0%}."
    if result.coverage == "searched":
        yield "A larger --budget, or fewer layers (--layer), may find a better one."
    if all(n == 1 for strategy in winner.applied for splits in strategy or () for n in splits):
        yield (
            "The first splits nothing, so every rank repeats all the work. "
            "`expect: {max_param_bytes: N}` rules that out."
        )
    if any(trial.cost and math.inf in trial.cost.point for trial in result.ranking):
        yield "? can't be counted, as under a dynamic shape, and ranks last."
    yield "Bytes are counted, not timed: latency, overlap and compute are left out."
    yield "The peak of memory is an estimate, without fragments."


def _cost(trial: Trial) -> list[str]:
    cost = trial.cost
    assert cost is not None
    collectives = ", ".join(f"{count} {op}" for op, count in cost.collectives.items())
    values = (cost.highest[metric.name] for metric in _COLUMNS)
    return [*("?" if value is None else f"{value:,}" for value in values), collectives or "none"]


def _number(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"about 10^{round(math.log10(count))}"
