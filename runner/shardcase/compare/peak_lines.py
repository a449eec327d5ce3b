"""A stage's peak at its real depth, from its high points at two small depths.

At any one moment of the step, the memory in use lies on a line over the number of layers. The peak
does not: it may be in the loss of a shallow model, and in the optimizer of a deep one. So each
kind of kernel is continued along its own line, and the highest is taken afterwards.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from shardcase.compare.row import MARGIN
from shardcase.protocol.costs import UNEVEN_LOAD, HighPoints, Memory
from shardcase.protocol.plan import Plan

_Bytes: TypeAlias = tuple[int, ...]
"""At an even load, and at the worst."""


def along_line(first: float, second: float, steps: float) -> float:
    """The value so many steps after the second one."""
    return second + (second - first) * steps


@dataclass(frozen=True)
class PeakLines:
    """The second plan has one more layer in each chunk than the first."""

    first: Plan
    second: Plan

    @property
    def layers_differ(self) -> bool:
        """Whether the added layer computes something new, for example a larger tensor."""
        first = _high_points(self.first)
        return any(
            kinds.keys() - first.get(name, {})
            for name, kinds in _high_points(self.second).items()
            if name.startswith("forward") and name.endswith("*")
        )

    def estimate(self, steps: float) -> Memory | None:
        """With so many more layers in each chunk than the second plan has."""
        return self._memory(_highest(self._continued(steps).values()))

    def cautious(self, steps: float) -> Memory | None:
        """What has to fit before we say that the stage does."""
        estimate = _highest(self._continued(steps).values())
        with_margin = tuple(round(size * MARGIN) for size in estimate)
        of_each_kernel = self._continued(steps, layers_as_one=False).values()
        return self._memory(_highest([with_margin, *of_each_kernel]))

    def confirms(self, earlier: "PeakLines", steps: float) -> bool:
        """Whether plans with one layer less lead to the same peak, along the same line."""
        own, other = self._continued(steps), earlier._continued(steps + 1)
        top = max(own, key=own.__getitem__)
        peaks = own[top][0], other.get(top, (0,))[0], _highest(other.values())[0]
        return max(peaks) <= min(peaks) * MARGIN

    def _continued(self, steps: float, layers_as_one: bool = True) -> dict[tuple[str, ...], _Bytes]:
        """Where the line of the whole step leads, and that of each section and kind of kernel.

        Inside the layers, the two plans don't run their kernels in quite the same order, so the
        line of a single kernel may be far too steep there.
        """
        first, second = _high_points(self.first), _high_points(self.second)
        lines: dict[tuple[str, ...], tuple[_Bytes, _Bytes]]
        lines = {(): (_peak(self.first), _peak(self.second))}
        for name in sorted(first.keys() & second.keys()):
            lines[name,] = _highest(first[name].values()), _highest(second[name].values())
            if not (layers_as_one and name.endswith("*")):
                for kind in sorted(first[name].keys() & second[name].keys()):
                    lines[name, kind] = first[name][kind], second[name][kind]
        return {
            key: tuple(round(along_line(*pair, steps)) for pair in zip(*line, strict=True))
            for key, line in lines.items()
        }

    def _memory(self, sizes: _Bytes) -> Memory | None:
        first, second = self.first.memory, self.second.memory
        if not (first and second):
            return None
        even, worst = sizes
        if first.at_most is None or second.at_most is None:
            return Memory(other=even, why_unknown=second.why_unknown or first.why_unknown)
        if worst <= even:
            return Memory(even, other=even)
        worst_load = second.by_load[-1][0] if second.by_load else 1
        return Memory(other=even, why_unknown=UNEVEN_LOAD, by_load=((1, even), (worst_load, worst)))


def _high_points(plan: Plan) -> HighPoints:
    return plan.work.high_points if plan.work else {}


def _peak(plan: Plan) -> _Bytes:
    memory = plan.memory or Memory()
    return memory.at_least, memory.at_most or memory.at_least


def _highest(sizes: Iterable[_Bytes]) -> _Bytes:
    return tuple(map(max, zip((0, 0), *sizes, strict=True)))
