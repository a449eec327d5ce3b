"""Whether the compiled stages of a pipeline receive from each other what they send."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.protocol.plan import Collective, Plan
from shardcase.words import counted

_FORGOTTEN_TRAINING = "call `set_train()` on the net before its step, if that is missing"
_OTHER_STEPS = "see that all ranks make the same net, and give it batches of the same shape"


def unpaired_transfers(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    """Each rank compiles alone, so MindSpore accepts stages that do not fit together."""
    plans = [plan for plan in plans if plan.stages > 1]
    compiled = {plan.rank for plan in plans}
    transfers: dict[tuple[int, int], dict[str, list[Collective]]] = defaultdict(
        lambda: {"Send": [], "Receive": []}
    )
    for plan in plans:
        for item in plan.collectives:
            if item.uncounted == "in_a_loop":
                return
            if item.op in ("Send", "Receive") and compiled.issuperset(item.ranks):
                peer = sum(item.ranks) - plan.rank
                pair = (plan.rank, peer) if item.op == "Send" else (peer, plan.rank)
                transfers[pair][item.op].append(item)
    if not transfers:  # finding a place parses the file again
        return
    place = None if case.code else case.source.place(("parallel", "pipeline_stages"))
    for (sender, receiver), both in sorted(transfers.items()):
        sent, awaited = both["Send"], both["Receive"]
        if len(sent) != len(awaited):
            yield Problem(
                f"the step would hang: rank {sender} sends {counted(len(sent), 'tensor')} to rank "
                f"{receiver}, which waits for {len(awaited)}",
                place,
                _FORGOTTEN_TRAINING if case.code else "",
            )
        elif (extra := _unmatched(sent, awaited)) and (lacking := _unmatched(awaited, sent)):
            yield Problem(
                f"the stages do not fit together: rank {sender} sends {extra} to rank {receiver}, "
                f"which waits for {lacking}",
                place,
                _OTHER_STEPS if case.code else "",
            )


def _unmatched(own: Sequence[Collective], others: Sequence[Collective]) -> str | None:
    """A tensor for which the other side has none of the same size and type."""
    if any(min(item.shape, default=0) < 0 for item in (*own, *others)):
        return None
    left = Counter((math.prod(item.shape), item.dtype) for item in others)
    for item in own:
        left[kind := (math.prod(item.shape), item.dtype)] -= 1
        if left[kind] < 0:
            return f"{list(item.shape)} {item.dtype}"
    return None
