"""The numbers that a plan is measured by, and the check of a budget on one of them.

The keys of `expect`, `--update`, `sweep`, `diff`, `explain` and the page all follow `METRICS`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shardcase.protocol.costs import LiveTensors
from shardcase.protocol.hardware import size_in_bytes
from shardcase.protocol.plan import WHY_UNCOUNTED, Collective, Plan, Uncounted


@dataclass(frozen=True)
class Measurement:
    """What one plan says about one metric."""

    counted: int
    """The value. If a part of it is unknown, the rest: the value is at least this."""
    why_unknown: str = ""
    """Empty if the whole value is known."""
    fix: str = ""
    """What the user can change to make the value known."""
    parts: Mapping[str, int | None] = field(default_factory=dict)
    """What the value is made of, by name. An unknown part is None, and is never left out."""
    collectives: tuple[Collective, ...] = ()
    """The collectives that add to the value, for a message about a budget."""
    details: tuple[str, ...] = ()
    """Lines that say what else adds to it, for the same message."""
    absent: bool = False
    """Whether the plan lacks the metric, as that of an eager rank or an old report does."""
    at_most: int | None = None
    """An upper bound, if the value is unknown and has one."""
    note: Callable[[int], str] | None = None
    """For a limit that can't be checked, what to add to `why_unknown`."""

    @property
    def value(self) -> int | None:
        return None if self.why_unknown else self.counted

    def exceeds(self, limit: int) -> bool:
        """Whether the value is surely over the limit. False is no proof if it is unknown."""
        return self.counted > limit

    def __str__(self) -> str:
        return f"{'at least ' if self.why_unknown else ''}{self.counted:,}"


@dataclass(frozen=True, kw_only=True)
class BudgetKey:
    """The key of `expect` that sets an upper limit for a metric."""

    name: str
    description: str
    """The help text in the JSON schema."""
    example: int | str = 4096
    from_text: Callable[[str], int] | None = None
    """Reads a limit that is written as text, or raises ValueError. None: only numbers are valid."""
    record_zero: bool = False
    """Whether `--update` writes this budget when the value is 0."""
    record: bool = True
    """Whether `--update` writes this budget at all."""


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    """Its field in the JSON of a sweep."""
    measure: Callable[[Plan], Measurement]
    budget: BudgetKey | None = None
    unit: str = "bytes"
    noun: str
    """What `diff` and messages call it, after "the"."""
    statement: str = ""
    """The start of the message about an exceeded budget. The amount follows it."""
    total: tuple[str, str]
    """The label and the text of its line in the totals of `explain`. `{}` is the amount."""
    sweep_column: str
    """Empty if the table of a sweep leaves it out."""
    page_column: str

    def highest(self, plans: Iterable[Plan]) -> int | None:
        """The largest value among the ranks, or None if the value of any rank is unknown."""
        values = [self.measure(plan).value for plan in plans]
        return None if None in values else max(filter(None, values), default=0)


_TO_COUNT_BYTES: dict[Uncounted | None, str] = {
    "dynamic_shape": "write static shapes in place of dynamic ones",
    "computed_splits": "write the split sizes as constants",
    "wrong_splits": "give a size of 0 or more for each rank, or for AlltoAllVC each pair of ranks",
}


def _bytes_sent(plan: Plan) -> Measurement:
    parts: dict[str, int | None] = {}
    for direction in ("forward", "backward"):
        sizes = [item.bytes for item in plan.communication if item.direction == direction]
        parts[direction] = None if None in sizes else sum(filter(None, sizes))
    if plan.comm_bytes is not None:
        return Measurement(plan.comm_bytes, parts=parts, collectives=plan.collectives)
    causes = [item.uncounted for item in plan.communication if item.bytes is None] or [None]
    causes = list(dict.fromkeys(causes))
    return Measurement(
        sum(item.bytes or 0 for item in plan.collectives),
        why_unknown="; ".join(WHY_UNCOUNTED[cause] for cause in causes),
        fix="; ".join(_TO_COUNT_BYTES[cause] for cause in causes if cause in _TO_COUNT_BYTES),
        parts=parts,
        collectives=plan.communication,
    )


COMM_BYTES = Metric(
    name="comm_bytes",
    measure=_bytes_sent,
    budget=BudgetKey(
        name="max_comm_bytes",
        description="The most bytes that the rank sends in one step.",
        record_zero=True,
    ),
    noun="bytes sent",
    statement="one step sends",
    total=("sends", "{}"),
    sweep_column="sent",
    page_column="Sends",
)
PARAM_BYTES = Metric(
    name="param_bytes",
    measure=lambda plan: _ABSENT if plan.eager else Measurement(plan.param_bytes),
    budget=BudgetKey(
        name="max_param_bytes", description="The most bytes of parameters that the rank holds."
    ),
    noun="parameter bytes",
    statement="the parameters take",
    total=("holds", "{} of parameters"),
    sweep_column="params",
    page_column="Parameters",
)

_ABSENT: Measurement = Measurement(0, "only a graph shows it, and this plan has none", absent=True)


def _peak_memory(plan: Plan) -> Measurement:
    if (memory := plan.memory) is None:
        return _ABSENT
    dynamic = WHY_UNCOUNTED["dynamic_shape"] in memory.why_unknown
    fix = "write the largest shapes in place of dynamic ones" if dynamic else ""
    if memory.by_load:
        fix = f"raise `{MAX_MEMORY}` to the worst case, or remove it"
        fix += f"; `expect: {{{MAX_MEMORY}: null}}` turns off the limit of a MindFormers config"
    return Measurement(
        memory.at_least,
        why_unknown=memory.why_unknown,
        fix=fix,
        at_most=memory.at_most,
        note=memory.load_note,
        parts={} if memory.peak is None else {str(part): n for part, n in memory.parts.items()},
        details=tuple(map(_tensors_line, memory.largest)),
    )


def _tensors_line(tensors: LiveTensors) -> str:
    owner = f" of `{tensors.layer}`" if tensors.layer else ""
    return (
        f"{tensors.count} x {tensors.op} {list(tensors.shape)} {tensors.dtype}{owner},"
        f" {tensors.part}, {tensors.bytes:,} bytes in all"
    )


def _flops(plan: Plan) -> Measurement:
    if plan.work is None:
        return _ABSENT
    if plan.flops is None:
        return Measurement(0, plan.work.why_unknown)
    return Measurement(
        plan.flops, parts={"at an even load": plan.flops} if plan.work.even_load else {}
    )


MAX_MEMORY = "max_memory"
PEAK_MEMORY = Metric(
    name="peak_memory",
    measure=_peak_memory,
    budget=BudgetKey(
        name=MAX_MEMORY,
        description="The most memory that the rank needs in one step, by shardcase's estimate:"
        " bytes, or a size such as 58G.",
        example="58G",
        from_text=size_in_bytes,
        record=False,  # a better estimate would then fail cases whose plans have not changed
    ),
    noun="estimated peak memory",
    statement="the estimated peak of memory is",
    total=("needs", "{} at the peak (estimated)"),
    sweep_column="peak",
    page_column="Peak (estimated)",
)
FLOPS = Metric(
    name="flops",
    measure=_flops,
    unit="FLOPs",
    noun="FLOPs",
    total=("does", "{}"),
    sweep_column="",
    page_column="Computes",
)

METRICS = (COMM_BYTES, PARAM_BYTES, PEAK_MEMORY, FLOPS)
"""Reports show the metrics in this order. Missed budgets are reported from the last one."""

BUDGETS = {metric.budget.name: metric for metric in METRICS if metric.budget}
"""The metric that each budget key limits."""


def missed_budgets(limits: Mapping[str, int], plan: Plan) -> Iterator[tuple[str, Measurement]]:
    """The key of each budget that the plan exceeds, or that can't be checked, and the value."""
    for key in reversed(BUDGETS):
        if key in limits:
            found = BUDGETS[key].measure(plan)
            limit, highest = limits[key], found.value if found.at_most is None else found.at_most
            if found.exceeds(limit):
                yield key, found
            elif highest is None or highest > limit:
                note = found.note(limit) if found.note else ""
                yield key, replace(found, why_unknown=found.why_unknown + note)


def measured_budgets(plans: Sequence[Plan]) -> dict[str, int]:
    """The lowest budgets that all the plans keep. An unknown value gets no budget."""
    budgets = {}
    for metric in METRICS:
        value = metric.highest(plans)
        key = metric.budget
        if key and key.record and value is not None and (value or key.record_zero):
            budgets[key.name] = value
    return budgets
