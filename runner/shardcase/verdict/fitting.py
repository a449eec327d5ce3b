"""Whether a case's estimated peak fits into the device, and with how much room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.protocol.hardware import MACHINES
from shardcase.protocol.metrics import MAX_MEMORY
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class MemoryFit:
    """The rank that decides: one that is too large, or else one in doubt, with the least room.

    Wherever it is said to fit, show `headroom` too.
    """

    rank: int
    peak: int
    """If `why_unknown` is set, a lower bound."""
    limit: int
    """The rank's `max_memory`, or the memory of the hardware."""
    why_unknown: str = ""
    """Set if its peak is unknown."""
    at_most: int | None = None
    """An upper bound of the unknown peak, if there is one."""

    @property
    def headroom(self) -> int:
        """In bytes; in the worst case, if even that fits. Negative if the peak is too high."""
        if self.at_most is not None and self.at_most <= self.limit:
            return self.limit - self.at_most
        return self.limit - self.peak

    @property
    def fits(self) -> bool | None:
        """None if we can't tell."""
        if self.peak > self.limit:
            return False
        highest = self.at_most if self.why_unknown else self.peak
        return None if highest is None or highest > self.limit else True


def fit_of(case: Case, plans: Sequence[Plan]) -> MemoryFit | None:
    """None if the plans have no estimate, or if the case has no limit."""
    ranks = []
    for plan in plans:
        limit = _limit(case, plan)
        if (memory := plan.memory) is not None and limit is not None:
            why = memory.why_unknown + memory.load_note(limit)
            ranks.append(
                MemoryFit(plan.rank, memory.at_least, limit, why, memory.at_most if why else None)
            )
    worst_first = (False, None, True)
    return min(ranks, key=lambda fit: (worst_first.index(fit.fits), fit.headroom), default=None)


def _limit(case: Case, plan: Plan) -> int | None:
    """`max_memory` replaces a named machine's figure, which is only advice, but not the user's."""
    blocks = (block for block in case.expect.plans if block.applies_to(plan))
    limits = [block.budgets[MAX_MEMORY] for block in blocks if MAX_MEMORY in block.budgets]
    if hardware := case.hardware:
        is_own = all(hardware.memory != machine.memory for machine in MACHINES.values())
        if is_own or not limits:
            limits.append(hardware.memory)
    return min(limits, default=None)


def estimate_warnings(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    """An error in the estimate must show, also in a case that has no budget."""
    for plan in plans:
        if plan.memory and plan.memory.failed:
            message = f"memory and step time are unknown: {plan.memory.why_unknown}"
            yield Problem(message, case.source.place(()), "please report this, with the case")
