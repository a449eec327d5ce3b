"""Compiles the cases: deep ones shallow at first, and then the best of those in full."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from shardcase.case.case import Case, InvalidCase
from shardcase.compare.extrapolation import extrapolate, saves_time
from shardcase.compare.row import MARGIN, Row, row_of
from shardcase.compare.stacks import deep_stack
from shardcase.run.session import Session
from shardcase.verdict.code_answers import wanted_ranks

InFull: TypeAlias = Literal["winner", "all", "none"]
"""Which of the deep models are compiled in full."""


class Contest:
    """After an interruption, `rows` has what was known by then."""

    def __init__(
        self, session: Session, cases: Sequence[Case | InvalidCase], in_full: InFull
    ) -> None:
        self._session, self._cases = session, cases
        # A single case wins anyway.
        self._in_full = "all" if in_full == "winner" and len(cases) == 1 else in_full
        self._rows: list[Row] = []

    @property
    def rows(self) -> list[Row]:
        """Best first."""
        return sorted(self._rows, key=lambda row: row.order)

    def run(self, tell: Callable[[str], None]) -> None:
        """`tell` hears of the progress."""
        for row in self._session.map(self._first_row, self._cases):
            self._rows.append(row)
            how = "extrapolated" if row.extrapolated else "compiled" if row.compiled else "no plan"
            tell(f"[{len(self._rows)}/{len(self._cases)}] {row.result.id}: {how}")
        while self._in_full == "winner" and (best := self._to_confirm()):
            tell(f"Compiling {best.result.id} in full")
            place = next(place for place, row in enumerate(self._rows) if row is best)
            self._rows[place] = replace(self._full_row(best.result.case), shortlisted_as=best)

    def _first_row(self, case: Case | InvalidCase) -> Row:
        if self._in_full != "all" and isinstance(case, Case):
            stack = deep_stack(case)
            judge = self._session.judge
            if stack and saves_time(stack) and (row := extrapolate(case, stack, judge)):
                return row
        return self._full_row(case)

    def _full_row(self, case: Case | InvalidCase) -> Row:
        return row_of(self._session.judge(_for_costs(case) if isinstance(case, Case) else case))

    def _to_confirm(self) -> Row | None:
        """The fastest that seems to fit, if it is extrapolated. If none does, a near miss."""
        rows = self.rows
        if hopeful := [row for row in rows if row.fits or row.too_close]:
            best = min(hopeful, key=lambda row: row.seconds_at_most)
            return best if best.extrapolated else None
        return next((row for row in rows if row.extrapolated and _may_fit(row)), None)


def _may_fit(row: Row) -> bool:
    highest = row.fit and (row.fit.at_most if row.fit.why_unknown else row.fit.peak)
    return bool(row.fit and highest and highest <= row.fit.limit * MARGIN)


def _for_costs(case: Case) -> Case:
    """The step time needs a rank of each stage. Numerics and expected errors play no part."""
    firsts = wanted_ranks(replace(case, ranks=()), case.program.stages)
    ranks = () if case.code else tuple(sorted({*case.ranks, *firsts}))
    expect = replace(case.expect, errors=(), numerics=None)
    return replace(case, ranks=ranks, expect=expect, xfail=None)
