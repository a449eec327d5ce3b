"""The time of one step on some hardware. It is an estimate, meant for ranking layouts."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from shardcase.protocol.costs import COMPUTE, START, Stretch, Transfer, Work
from shardcase.protocol.hardware import Hardware
from shardcase.protocol.plan import Plan

# All six are from Huawei's simulator (Ascend/msmodeling, tensor_cast/device.py). None is fitted.
_COMPUTE_EFFICIENCY, _MEMORY_EFFICIENCY, _LINK_EFFICIENCY = 0.7, 0.6, 0.7
_MATRIX_KERNEL_SECONDS, _OTHER_KERNEL_SECONDS, _COLLECTIVE_SECONDS = 5e-6, 2e-6, 10e-6

_Mail: TypeAlias = dict[tuple[int, int, bool], deque[float]]
"""For a sending stage, a receiving stage and a direction, the times at which the sends start."""


@dataclass(frozen=True)
class StepTime:
    """In seconds. The three parts are those of the busiest stage, and add up to the step."""

    seconds: float | None = None
    """None if it is unknown."""
    compute: float = 0.0
    communication: float = 0.0
    """The time of the collectives that no kernel runs beside."""
    waiting: float = 0.0
    """For the other stages of a pipeline."""
    hardware: str = ""
    why_unknown: str = ""
    even_load: bool = False
    """Whether it assumes that collectives spread their data evenly over the ranks."""


def step_time(plans: Sequence[Plan], hardware: Hardware | None) -> StepTime | None:
    """Each stage is timed by the first of its ranks. None if the plans are not from graphs."""
    works = [(plan, plan.work) for plan in plans if plan.work is not None]
    if not works:
        return None
    if hardware is None:
        return StepTime(why_unknown="shardcase has no figures for this `soc`; set `hardware`")
    stages: dict[int, _Stage] = {}
    mail: _Mail = defaultdict(deque)
    for plan, work in works:
        if work.why_unknown:
            return StepTime(hardware=hardware.name, why_unknown=work.why_unknown)
        stage = _Stage(plan, work, hardware, mail)
        stages.setdefault(stage.number, stage)
    if len(stages) < plans[0].stages:
        why = "it needs a compiled rank of each stage; remove `global_rank`"
        return StepTime(hardware=hardware.name, why_unknown=why)
    if not _run_together(list(stages.values())):
        why = "a stage waits for a tensor that no other stage sends"
        return StepTime(hardware=hardware.name, why_unknown=why)
    seconds = max(stage.clock for stage in stages.values())
    busiest = max(stages.values(), key=lambda stage: stage.compute + stage.communication)
    waiting = busiest.waiting + seconds - busiest.clock
    parts = busiest.compute, busiest.communication, waiting
    return StepTime(seconds, *parts, hardware.name, even_load=any(w.even_load for _, w in works))


def _run_together(stages: list["_Stage"]) -> bool:
    """Runs each stage until it needs another one. False if they can't all finish."""
    runs = [stage.run() for stage in stages]
    while runs:
        before = sum(stage.done for stage in stages)
        runs = [run for run in runs if next(run, False)]
        if runs and sum(stage.done for stage in stages) == before:
            return False
    return True


class _Stage:
    """One rank's clock. Kernels run one after the other, and collectives run beside them."""

    def __init__(self, plan: Plan, work: Work, hardware: Hardware, mail: _Mail) -> None:
        self._rank, self._work, self._hardware, self._mail = plan.rank, work, hardware, mail
        self._stage_size = max(work.devices // plan.stages, 1)
        self.number = plan.rank // self._stage_size
        self.clock = self.compute = self.communication = self.waiting = 0.0
        self.done = 0
        """How many events have happened."""

    def run(self) -> Iterator[bool]:
        """Pauses while it waits for another stage."""
        work, hardware = self._work, self._hardware
        stretches = [_compute_seconds(Stretch(*item), hardware) for item in work.stretches]
        links = [_link_seconds(item, self._rank, hardware) for item in work.transfers]
        link_free = [0.0, 0.0]  # when the links inside the node, and those out of it, are free
        started: list[tuple[int, float]] = []
        for event in work.events.split():
            kind, number = event[0], int(event[1:])
            if kind == COMPUTE:
                self.compute += stretches[number]
                self.clock += stretches[number]
            elif kind == START:
                transfer, start = work.transfers[number], self.clock
                if transfer.op != "Receive":
                    used = [link for link, seconds in enumerate(links[number]) if seconds]
                    start = max([start, *(link_free[link] for link in used)])
                    for link in used:
                        link_free[link] = start + sum(links[number])
                if transfer.op == "Send" and (peer := self._other_stage(transfer)) is not None:
                    self._mail[self.number, peer, transfer.backward].append(start)
                started.append((number, start))
            else:
                number, start = started[-number]
                transfer = work.transfers[number]
                if transfer.op == "Receive" and (peer := self._other_stage(transfer)) is not None:
                    sends = self._mail[peer, self.number, transfer.backward]
                    while not sends:
                        yield True
                    start = max(start, sends.popleft())
                    self.waiting += max(start - self.clock, 0)
                    self.clock = max(start, self.clock)
                end = start + _COLLECTIVE_SECONDS + sum(links[number])
                self.communication += max(end - self.clock, 0)
                self.clock = max(end, self.clock)
            self.done += 1

    def _other_stage(self, transfer: Transfer) -> int | None:
        stages = {rank // self._stage_size for rank in transfer.ranks} - {self.number}
        return min(stages, default=None)


def _compute_seconds(stretch: Stretch, hardware: Hardware) -> float:
    """A matrix kernel is limited by arithmetic or by memory, and any other kernel by memory."""
    teraflops = stretch.half_flops / hardware.tflops + stretch.full_flops / hardware.tflops_float32
    bytes_a_second = hardware.memory_bandwidth * 1e9 * _MEMORY_EFFICIENCY
    return (
        max(teraflops / 1e12 / _COMPUTE_EFFICIENCY, stretch.matrix_bytes / bytes_a_second)
        + stretch.other_bytes / bytes_a_second
        + stretch.matrix_kernels * _MATRIX_KERNEL_SECONDS
        + stretch.other_kernels * _OTHER_KERNEL_SECONDS
    )


def _link_seconds(transfer: Transfer, rank: int, hardware: Hardware) -> tuple[float, float]:
    """How long a collective uses the links inside the node, and those between nodes."""
    size, per_node = len(transfer.ranks), hardware.devices_per_node
    if size < 2:
        return 0.0, 0.0
    nodes = Counter(member // per_node for member in transfer.ranks)
    near = nodes[rank // per_node]
    if transfer.op.startswith(("AlltoAll", "NeighborExchange")):  # each peer gets its own part
        far_share = (size - max(near, 1)) / (size - 1)
    else:  # it works inside each node first, so only one part for each other node has to leave
        far_share = (len(nodes) - 1) / (size - 1)
    inside = hardware.bandwidth_in_node
    if hardware.full_mesh and near > 1:
        inside *= (near - 1) / (per_node - 1)
    gigabytes = transfer.bytes / 1e9 / _LINK_EFFICIENCY
    return (
        gigabytes * (1 - far_share) / inside,
        gigabytes * far_share / hardware.bandwidth_between_nodes,
    )
