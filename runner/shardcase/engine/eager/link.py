"""A rank's end of its pipe: it starts collectives, waits for them, and keeps them for the plan."""

import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from shardcase.engine.eager.arrays import share_memory
from shardcase.engine.eager.eager_plan import as_collective, attributes
from shardcase.engine.eager.messages import Offer, Pause, Submission
from shardcase.engine.plan.code_lines import CallSite, calling_line
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches.eager_targets import PYNATIVE_EXECUTOR
from shardcase.protocol.plan import Collective

# MindSpore runs a backward pass inside one of these functions.
_BACKWARD_PASSES = ("grad", "backward", "run_backward")


@dataclass(frozen=True)
class _Pending:
    stream: Hashable
    """A collective ends only after those that were started before it in the same stream."""
    deliver: Callable[[Any], None]
    outputs: Sequence[Any] = ()


@dataclass(frozen=True)
class Handle:
    """What MindSpore's functions return for a collective that may still be under way."""

    link: "Link"
    tickets: tuple[int, ...]

    def wait(self) -> None:
        self.link.wait(self.tickets)


class Link:
    def __init__(self, pipe: Connection, name_of: Callable[[CallSite], str]) -> None:
        """`name_of` gives the text that the plan has for a line."""
        self._pipe, self._name_of = pipe, name_of
        self._lock = threading.RLock()
        self._tickets = count()
        self._pending: dict[int, _Pending] = {}
        self._forward_site: CallSite | None = None
        self.calls: list[tuple[Collective, dict[str, Any]]] = []

    def start(
        self,
        offer: Offer,
        deliver: Callable[[Any], None] = lambda _: None,
        outputs: Sequence[Any] = (),
    ) -> Handle:
        """`deliver` gets the result only in a wait, so that a missing wait shows as on a device."""
        self._record([offer], as_batch=False)
        return Handle(self, (self._submit(offer, deliver, outputs),))

    def start_batch(
        self, offers: Sequence[Offer], deliveries: Sequence[Callable[[Any], None]]
    ) -> Handle:
        """Starts Sends and Receives that are one collective in the plan."""
        self._record(offers, as_batch=True)
        return Handle(self, tuple(map(self._submit, offers, deliveries)))

    def _submit(
        self, offer: Offer, deliver: Callable[[Any], None], outputs: Sequence[Any] = ()
    ) -> int:
        with self._lock:
            ticket = next(self._tickets)
            stream = (offer.group, offer.op, offer.peer) if offer.peer is not None else offer.group
            self._pending[ticket] = _Pending(stream, deliver, outputs)
            self._pipe.send(Submission(ticket, replace(offer, line=str(self.site() or ""))))
        return ticket

    def run(self, offer: Offer) -> Any:
        """Starts a collective, and waits for its result."""
        results: list[Any] = []
        self.start(offer, results.append).wait()
        return results[0]

    def wait(self, tickets: Sequence[int] | None = None) -> None:
        """Without `tickets`, it waits for everything."""
        self._wait(tickets, self.site())

    def wait_for_operands(self, operands: Sequence[Any]) -> None:
        """A device keeps the order within a group, so a collective may read an earlier result."""
        groups = [getattr(operand, "group", operand) for operand in operands]
        names = {group for group in groups if isinstance(group, str)}
        with self._lock:
            earlier = [
                ticket
                for ticket, item in self._pending.items()
                if item.stream in names and share_memory(item.outputs, operands)
            ]
            if earlier:
                self.wait(earlier)

    def _wait(self, tickets: Sequence[int] | None, site: CallSite | None) -> None:
        with self._lock:
            pending = self._pending
            wanted = pending if tickets is None else sorted(pending.keys() & tickets)
            last = {pending[ticket].stream: ticket for ticket in wanted}
            due = tuple(t for t, item in pending.items() if t <= last.get(item.stream, -1))
            if due:
                self._pipe.send(Pause(due, str(site or "")))
                for ticket, result in zip(due, self._pipe.recv(), strict=True):
                    pending.pop(ticket).deliver(result)

    def drain(self) -> None:
        """At the end of the code: a device would not end before its collectives have.

        Their results are dropped, since code that never waits may read a tensor before they come.
        """
        PYNATIVE_EXECUTOR.get().sync()  # it raises what has failed in MindSpore's own threads
        self._pending = {t: replace(it, deliver=lambda _: None) for t, it in self._pending.items()}
        self._wait(None, None)

    def _record(self, offers: Sequence[Offer], as_batch: bool) -> None:
        site = self.site()
        line = self._name_of(site) if site else None
        collective = as_collective(offers, as_batch, cluster.rank, _is_backward(), line)
        self.calls.append((collective, attributes(offers[0], as_batch)))

    def site(self) -> CallSite | None:
        return self._forward_site or calling_line()

    @contextmanager
    def gradient_of(self, site: CallSite | None) -> Iterator[None]:
        """A collective's gradient has the line of the collective itself."""
        before, self._forward_site = self._forward_site, site
        try:
            yield
        finally:
            self._forward_site = before


def _is_backward() -> bool:
    return any(
        frame.f_code.co_name in _BACKWARD_PASSES
        and type(frame.f_locals.get("self")).__name__ in ("_PyNativeExecutor", "Tensor")
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
