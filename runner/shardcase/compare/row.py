"""One case in a comparison: its figures, and its place among the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from shardcase.case.case import Case
from shardcase.case.findings import Unreadable
from shardcase.program.dataset import tensor_inputs
from shardcase.program.user_code import MindFormersConfig
from shardcase.protocol.plan import Plan
from shardcase.verdict.fitting import MemoryFit, fit_of
from shardcase.verdict.result import Outcome, Result
from shardcase.verdict.stage_pairs import unpaired_transfers
from shardcase.verdict.step_time import StepTime, step_time

MARGIN = 1.05
"""An extrapolated figure may be wrong by about this factor."""


class Standing(str, Enum):
    """In the order of the table."""

    FITS = "fits"
    UNKNOWN = "unknown"
    TOO_LARGE = "too_large"
    REFUSED = "refused"
    NO_PLAN = "no_plan"
    """It is invalid or skipped, or its compile crashed or ran out of time."""


@dataclass(frozen=True)
class Batch:
    """What all devices together take in one step. None is unknown."""

    samples: int | None = None
    tokens: int | None = None


@dataclass(frozen=True)
class Row:
    result: Result
    """Without its plans, which are large."""
    compiled: bool = False
    fit: MemoryFit | None = None
    time: StepTime | None = None
    sent: int | None = None
    """The most bytes that a rank sends in one step."""
    batch: Batch = Batch()
    extrapolated: bool = False
    too_close: bool = False
    """Whether the extrapolated peak fits, but with less room than its error may take."""
    shortlisted_as: "Row | None" = None
    """The extrapolated row that this one has replaced."""

    @property
    def standing(self) -> Standing:
        if not self.compiled:
            return Standing.REFUSED if self.result.outcome is Outcome.FAILED else Standing.NO_PLAN
        return {True: Standing.FITS, False: Standing.TOO_LARGE, None: Standing.UNKNOWN}[self.fits]

    @property
    def fits(self) -> bool | None:
        return self.fit.fits if self.fit and not self.too_close else None

    @property
    def seconds(self) -> float | None:
        return self.time.seconds if self.time else None

    @property
    def headroom(self) -> int | None:
        """None unless it is known, at least for the worst case."""
        fit = self.fit
        return fit.headroom if fit and (fit.fits or not fit.why_unknown) else None

    def a_second(self, count: int | None) -> float | None:
        return count / self.seconds if count and self.seconds else None

    @property
    def order(self) -> tuple[int, float]:
        group = list(Standing).index(self.standing)
        if self.standing is Standing.TOO_LARGE and self.fit:
            return group, -self.fit.headroom
        return group, self.seconds_at_most

    @property
    def seconds_at_most(self) -> float:
        """An extrapolated time beats that of a full compile only by more than the margin."""
        seconds = math.inf if self.seconds is None else self.seconds
        return seconds * (MARGIN if self.extrapolated else 1)


def row_of(result: Result) -> Row:
    case, plans = result.case, result.plans
    if not (isinstance(case, Case) and plans):
        return Row(result)
    if hangs := tuple(unpaired_transfers(case, plans)):
        return Row(replace(result, outcome=Outcome.FAILED, problems=hangs, plans=()))
    return Row(
        replace(result, plans=()),
        compiled=True,
        fit=fit_of(case, plans),
        time=step_time(plans, case.hardware),
        sent=most_sent(plans),
        batch=batch_of(case),
    )


def most_sent(plans: Sequence[Plan]) -> int | None:
    sizes = [plan.comm_bytes for plan in plans if plan.comm_bytes is not None]
    return max(sizes) if len(sizes) == len(plans) else None


def batch_of(case: Case) -> Batch:
    if isinstance(case.code, MindFormersConfig):
        from shardcase.case.mindformers.settings import ConfigValues

        try:
            values = ConfigValues.of_case(case)
        except Unreadable:  # the file has changed during the compile
            return Batch()
        length = values.tokens_of_a_sample
        return Batch(values.samples, length and length * values.samples)
    # Only in these modes are the inputs of a net those of all devices together.
    if case.code or not (case.program.auto_parallel or case.program.device_num == 1):
        return Batch()
    first_sizes = {tensor.shape[:1] for tensor in tensor_inputs(case.program).values()}
    match list(first_sizes):
        case [(int(samples),)]:
            return Batch(samples)
    return Batch()
