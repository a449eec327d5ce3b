"""Whether the compiled stages of a pipeline receive from each other what they send."""

from collections import Counter
from collections.abc import Iterator, Sequence

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.protocol.plan import Plan
from shardcase.words import counted

_FORGOTTEN_TRAINING = "call `set_train()` on the net before its step, if that is missing"


def unpaired_transfers(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    """Each rank compiles alone, so MindSpore accepts stages that would wait for ever."""
    plans = [plan for plan in plans if plan.stages > 1]
    compiled = {plan.rank for plan in plans}
    counts: dict[str, Counter[tuple[int, int]]] = {"Send": Counter(), "Receive": Counter()}
    for plan in plans:
        for item in plan.collectives:
            if item.uncounted == "in_a_loop":
                return
            if item.op in counts and compiled.issuperset(item.ranks):
                peer = sum(item.ranks) - plan.rank
                counts[item.op][(plan.rank, peer) if item.op == "Send" else (peer, plan.rank)] += 1
    for sender, receiver in sorted({*counts["Send"], *counts["Receive"]}):
        sent, awaited = (counts[op][sender, receiver] for op in ("Send", "Receive"))
        if sent != awaited:
            yield Problem(
                f"the step would hang: rank {sender} sends {counted(sent, 'tensor')} to rank "
                f"{receiver}, which waits for {awaited}",
                None if case.code else case.source.place(("parallel", "pipeline_stages")),
                _FORGOTTEN_TRAINING if case.code else "",
            )
