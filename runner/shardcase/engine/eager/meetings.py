"""Matches the ranks' collectives, computes them, and tells who waits for whom if none can go on."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shardcase.engine.eager.messages import POINT_TO_POINT, Offer, Pause
from shardcase.evaluate.collective_maths import ALL_MEETINGS, Group, Uneven
from shardcase.protocol.eager_answers import StoppedRanks, Stuck

# In these, each member may bring another number of elements.
_UNEVEN = ("AllGatherV", "AlltoAllV")


@dataclass(frozen=True)
class _Part:
    rank: int
    ticket: int
    offer: Offer


class Meetings:
    """As on a device, the members of a group match their collectives in the order of their calls.

    A Receive takes its peer's next Send in the same group, whatever the tags are.
    """

    def __init__(self) -> None:
        self._queues: dict[tuple[Hashable, int], deque[_Part]] = defaultdict(deque)
        self._open: dict[tuple[int, int], _Part] = {}
        self._results: dict[tuple[int, int], Any] = {}
        self._disagreeing: Sequence[_Part] = ()
        self.pauses: dict[int, Pause] = {}
        """The ranks that sleep."""

    def submit(self, rank: int, ticket: int, offer: Offer) -> Iterable[int]:
        """Returns the ranks that have got a result."""
        part = self._open[rank, ticket] = _Part(rank, ticket, offer)
        channel, ranks = _channel(part)
        self._queues[channel, _seat(part)].append(part)
        queues = [self._queues[channel, seat] for seat in range(len(ranks))]
        if not all(queues):
            return ()
        parts = [queue.popleft() for queue in queues]
        if not _agree([part.offer for part in parts]):
            self._disagreeing = self._disagreeing or parts
            return ()
        for part, result in zip(parts, _results([part.offer for part in parts]), strict=True):
            del self._open[part.rank, part.ticket]
            self._results[part.rank, part.ticket] = result
        return ranks

    def wake(self, rank: int) -> list[Any] | None:
        """The results that a sleeping rank waits for, once all of them are there."""
        pause = self.pauses.get(rank)
        if pause is None or not all((rank, ticket) in self._results for ticket in pause.tickets):
            return None
        del self.pauses[rank]
        return [self._results.pop((rank, ticket)) for ticket in pause.tickets]

    def fault(self, running: Collection[int], finished: Collection[int]) -> Stuck | None:
        """Why some ranks can never go on, whatever the running ones do."""
        if self._disagreeing:
            return self._stuck("disagreement", [(part, ()) for part in self._disagreeing])
        blocking = {rank: self._blocking(rank) for rank in self.pauses}
        free = set(running)
        while newly := {
            rank
            for rank, parts in blocking.items()
            if rank not in free and all(free.issuperset(absent) for _, absent in parts)
        }:
            free |= newly
        if not (stops := [parts[0] for rank, parts in blocking.items() if rank not in free]):
            return None
        awaited = {rank for _, absent in stops for rank in absent}
        return self._stuck("deadlock", stops, tuple(sorted(awaited.intersection(finished))))

    def _blocking(self, rank: int) -> list[tuple[_Part, Group]]:
        """The collectives that the rank waits for, each with the ranks that have not come."""
        found = []
        for ticket in self.pauses[rank].tickets:
            if part := self._open.get((rank, ticket)):
                channel, ranks = _channel(part)
                own = [other.ticket for other in self._queues[channel, _seat(part)]]
                lengths = (len(self._queues[channel, seat]) for seat in range(len(ranks)))
                absent = (r for r, n in zip(ranks, lengths, strict=True) if n <= own.index(ticket))
                found.append((part, tuple(absent)))
        return found

    def _stuck(
        self,
        cause: Literal["deadlock", "disagreement"],
        stops: Iterable[tuple[_Part, Group]],
        finished: Group = (),
    ) -> Stuck:
        alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for part, absent in sorted(stops, key=lambda stop: stop[0].rank):
            offer, pause = part.offer, self.pauses.get(part.rank)
            waits_at = pause.line if pause and absent and pause.line != offer.line else ""
            group = () if offer.op in POINT_TO_POINT and not absent else offer.members
            alike[offer.op, _brings(offer), group, offer.line, waits_at, absent].append(part.rank)
        standings = tuple(StoppedRanks(tuple(ranks), *what) for what, ranks in alike.items())
        return Stuck(cause, standings, finished)


def _channel(part: _Part) -> tuple[Hashable, Group]:
    """What the parts of one collective have in common, and its ranks."""
    offer = part.offer
    if offer.peer is None:
        return (offer.group, offer.members), offer.members
    pair = (part.rank, offer.peer) if offer.op == "Send" else (offer.peer, part.rank)
    return (offer.group, offer.members, pair), pair


def _seat(part: _Part) -> int:
    if part.offer.op in POINT_TO_POINT:
        return POINT_TO_POINT.index(part.offer.op)
    return part.offer.members.index(part.rank)


def _agree(offers: Sequence[Offer]) -> bool:
    first = offers[0]
    if any(offer.dtype != first.dtype or offer.attrs != first.attrs for offer in offers):
        return False
    if first.op not in POINT_TO_POINT and any(offer.op != first.op for offer in offers):
        return False
    if first.op == "AlltoAllV":
        sent = zip(*(offer.sends for offer in offers), strict=True)
        return list(sent) == [offer.receives for offer in offers]
    return first.op in _UNEVEN or all(offer.shape == first.shape for offer in offers)


def _results(offers: Sequence[Offer]) -> Sequence[Any]:
    first = offers[0]
    if first.op in POINT_TO_POINT:
        return None, first.values
    given: list[Any] = [offer.values for offer in offers]
    if first.op == "AlltoAllV":
        given = [Uneven(values, offer.sends) for values, offer in zip(given, offers, strict=True)]
    with np.errstate(all="ignore"):
        return ALL_MEETINGS[first.op](first.attrs, given)


def _brings(offer: Offer) -> str:
    """Such as `float32 [4, 8], op sum`."""
    settings = {**offer.attrs, "sends": offer.sends, "receives": offer.receives}
    words = [f"{offer.dtype} {list(offer.shape)}"] if offer.dtype else []
    for name, value in settings.items():
        if value != ():
            words.append(f"{name} {list(value) if isinstance(value, tuple) else value}")
    return ", ".join(words)
