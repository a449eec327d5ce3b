"""Runs all ranks, each until it needs another, and reports who waits for whom if none can go on."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shardcase.evaluate.collective_maths import AGREED_ATTRS, MEETINGS, Collect, Group, Meet, Post
from shardcase.evaluate.interpreter import Rank
from shardcase.evaluate.values import Misfit, Unverified, fits, leaves
from shardcase.graph.nodes import Node, TensorType
from shardcase.protocol.comparison import Stall, Wait


class Stalled(Exception):
    def __init__(self, stall: Stall) -> None:
        super().__init__(stall.cause)
        self.stall = stall


@dataclass(frozen=True)
class _Stop:
    rank: int
    node: Node
    offers: str = ""
    waits_for: Group = ()


def run_ranks(ranks: Sequence[Rank]) -> list[Any]:
    """What each rank's graph returns. Raises Stalled or Unverified."""
    with np.errstate(all="ignore"):
        return _Cluster(ranks).run()


class _Cluster:
    def __init__(self, ranks: Sequence[Rank]) -> None:
        self._ranks = ranks
        self._steps = [rank.run() for rank in ranks]
        self._ready: deque[tuple[int, Any]] = deque((rank.number, None) for rank in ranks)
        self._results: dict[int, Any] = {}
        self._meetings: dict[Group, dict[int, Any]] = defaultdict(dict)
        self._collecting: dict[int, Collect] = {}
        self._mail: dict[tuple[int, int, Hashable], deque[tuple[Node, Any]]] = defaultdict(deque)

    def run(self) -> list[Any]:
        while self._ready:
            self._advance(*self._ready.popleft())
        if stops := [*self._waiting(), *self._uncollected()]:
            raise self._stalled("deadlock", stops)
        return [self._results[rank.number] for rank in self._ranks]

    def _advance(self, rank: int, answer: Any) -> None:
        try:
            match self._steps[rank].send(answer):
                case Meet(group, offer):
                    self._meet(rank, group, offer)
                case Post(to, tag, offer):
                    self._mail[rank, to, tag].append((self._ranks[rank].node, offer))
                    self._ready.appendleft((rank, None))
                    self._deliver(to)
                case Collect() as request:
                    self._collecting[rank] = request
                    self._deliver(rank)
        except StopIteration as end:
            self._results[rank] = end.value
        except Misfit as misfit:
            stop = _Stop(rank, self._ranks[rank].node, str(misfit))
            raise self._stalled("misfit", [stop]) from None
        except Unverified as obstacle:
            obstacle.layer = self._ranks[rank].layer_at(self._ranks[rank].node)
            raise

    def _meet(self, rank: int, group: Group, offer: Any) -> None:
        if rank not in group:
            raise Misfit(f"the group {list(group)}, which it is not in")
        offers = self._meetings[group]
        offers[rank] = offer
        if len(offers) < len(group):
            return
        del self._meetings[group]
        stops = [self._stop(member, offers[member]) for member in group]
        if len({(stop.node.op, stop.offers) for stop in stops}) > 1:
            raise self._stalled("disagreement", stops)
        node = self._ranks[rank].node
        results = MEETINGS[node.op](node.attrs, [offers[member] for member in group])
        self._ready.extend(zip(group, results, strict=True))

    def _deliver(self, rank: int) -> None:
        wanted = self._collecting.get(rank)
        if wanted is None or not (mail := self._mail[wanted.source, rank, wanted.tag]):
            return
        del self._collecting[rank]
        node, offer = mail.popleft()
        sent = self._dtype(wanted.source, node)
        if not fits(offer.shape, wanted.shape) or sent not in ("", wanted.dtype):
            room = f"room for {wanted.dtype} {list(wanted.shape)}"
            sender = _Stop(wanted.source, node, f"{sent} {list(offer.shape)}".strip())
            raise self._stalled("disagreement", [sender, _Stop(rank, self._ranks[rank].node, room)])
        self._ready.append((rank, offer))

    def _stop(self, rank: int, offer: Any, waits_for: Group = ()) -> _Stop:
        node = self._ranks[rank].node
        shapes = " ".join(str(list(np.shape(leaf))) for leaf in leaves(offer))
        settings = [f"{name} {node.attrs[name]}" for name in AGREED_ATTRS if name in node.attrs]
        offers = ", ".join([f"{self._dtype(rank, node)} {shapes}".strip(), *settings])
        return _Stop(rank, node, offers, waits_for)

    def _dtype(self, rank: int, node: Node) -> str:
        type_ = self._ranks[rank].model.type_of(node.inputs[0])
        return type_.dtype if isinstance(type_, TensorType) else ""

    def _waiting(self) -> Iterable[_Stop]:
        for group, offers in self._meetings.items():
            absent = tuple(rank for rank in group if rank not in offers)
            yield from (self._stop(rank, offer, absent) for rank, offer in offers.items())
        for rank, wanted in self._collecting.items():
            yield _Stop(rank, self._ranks[rank].node, waits_for=(wanted.source,))

    def _uncollected(self) -> Iterable[_Stop]:
        """On a device, a send that nobody receives never ends."""
        for (rank, to, _), mail in self._mail.items():
            if mail and rank in self._results:
                yield _Stop(rank, mail[0][0], waits_for=(to,))

    def _stalled(
        self, cause: Literal["deadlock", "disagreement", "misfit"], stops: Sequence[_Stop]
    ) -> Stalled:
        alike: dict[tuple[str, str | None, Group, str], dict[int, None]] = defaultdict(dict)
        for stop in sorted(stops, key=lambda stop: stop.rank):
            layer = self._ranks[stop.rank].layer_at(stop.node)
            alike[stop.node.op, layer, stop.waits_for, stop.offers][stop.rank] = None
        awaited = {rank for stop in stops for rank in stop.waits_for}
        finished = (awaited & self._results.keys()) - {stop.rank for stop in stops}
        waits = tuple(Wait(tuple(ranks), *what) for what, ranks in alike.items())
        return Stalled(Stall(cause, waits, tuple(sorted(finished))))
