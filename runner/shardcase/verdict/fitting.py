"""Whether a case's estimated peak fits into the device, and with how much room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.protocol.metrics import MAX_MEMORY
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class Fit:
    """The rank that has the least room. Wherever it is said to fit, show `headroom` too."""

    rank: int
    peak: int
    """If `why_unknown` is set, a lower bound."""
    limit: int
    """The rank's `max_memory`, or else the memory of the hardware."""
    why_unknown: str = ""
    """Set if the peak of any rank is unknown."""

    @property
    def headroom(self) -> int:
        """In bytes. It is negative if the peak is over the limit."""
        return self.limit - self.peak

    @property
    def fits(self) -> bool | None:
        """None if we can't tell."""
        if self.headroom < 0:
            return False
        return None if self.why_unknown else True


def fit_of(case: Case, plans: Sequence[Plan]) -> Fit | None:
    """None if the plans have no estimate, or if the case has no limit."""
    ranks, why_unknown = [], ""
    for plan in plans:
        blocks = (block for block in case.expect.plans if block.applies_to(plan))
        limits = [block.budgets[MAX_MEMORY] for block in blocks if MAX_MEMORY in block.budgets]
        limit = min(limits, default=case.hardware.memory if case.hardware else None)
        if plan.memory is not None and limit is not None:
            ranks.append((plan.rank, plan.memory.at_least, limit))
            why_unknown = why_unknown or plan.memory.why_unknown
    fits = (Fit(*rank, why_unknown) for rank in ranks)
    return min(fits, key=lambda fit: fit.headroom, default=None)


def estimate_warnings(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    """An error in the estimate must show, also in a case that has no budget."""
    for plan in plans:
        if plan.memory and plan.memory.failed:
            message = f"memory and step time are unknown: {plan.memory.why_unknown}"
            yield Problem(message, case.source.place(()), "please report this, with the case")
