"""What is known of a fault, in the form in which the known bugs are compared with it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Literal, TypeAlias

from shardcase.case.case import Case
from shardcase.program.model import Program
from shardcase.protocol.answers import Answer, Compiled, Crash, Refusal
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import CompileJob, EvaluateJob, Job
from shardcase.protocol.plan import Plan
from shardcase.verdict.sharded_operators import Operator, operators

Kind: TypeAlias = Literal["wrong-numbers", "wrongly-refused", "crash"]

# These operators only pass values on, so they are never counted as the cause of wrong values.
_PASSING_ON = frozenset({"Cast", "ExpandDims", "Reshape", "Shape", "Squeeze"})


class Match(Enum):
    NO = "no"
    POSSIBLE = "possible"
    """The bug's conditions hold, but something else may be the cause."""
    CERTAIN = "certain"

    @classmethod
    def of(cls, fits: object) -> "Match":
        return cls.CERTAIN if fits else cls.NO


@dataclass(frozen=True)
class Evidence:
    case: Case
    answer: Compiled | Refusal | Crash
    """A `Compiled` has wrong numbers. A `Crash` has the log of a `PassLogJob`."""
    answer_to: Callable[[Job], Answer]

    @property
    def program(self) -> Program:
        return self.case.program

    @property
    def kind(self) -> Kind:
        if isinstance(self.answer, Compiled):
            return "wrong-numbers"
        return "crash" if isinstance(self.answer, Crash) else "wrongly-refused"

    @property
    def numerics(self) -> Numerics:
        assert isinstance(self.answer, Compiled) and self.answer.numerics
        return self.answer.numerics

    @cached_property
    def operators(self) -> list[Operator]:
        assert isinstance(self.answer, Compiled)
        return list(operators(self.program, self.answer.plans))

    @property
    def refusal(self) -> Refusal:
        assert isinstance(self.answer, Refusal)
        return self.answer

    @property
    def crash(self) -> Crash:
        assert isinstance(self.answer, Crash)
        return self.answer

    def plans_of(self, variant: Program) -> tuple[Plan, ...]:
        """Compiles a changed program. Returns no plans if it does not compile."""
        answer = self.answer_to(CompileJob(variant, self.case.ranks))
        return answer.plans if isinstance(answer, Compiled) else ()

    def is_right(self, variant: Program) -> bool:
        """Whether the variant's ranks compute what one device does."""
        tolerance = self.case.expect.numerics or Tolerance()
        answer = self.answer_to(EvaluateJob(variant, self.case.ranks, tolerance))
        return isinstance(answer, Compiled) and bool(answer.numerics and answer.numerics.verified)

    def in_forward_pass(self, fits: Callable[[Operator], object]) -> Match:
        """Whether an operator fits, in the first layer whose values are wrong."""
        numerics = self.numerics
        if numerics.divergence:
            return self._in_layer(numerics.divergence.name, fits)
        first = numerics.mismatches[0] if numerics.mismatches else None
        if first and first.index is None and first.quantity in ("output", "loss"):
            return self._in_layer(first.name, fits)  # its values are right, but not its shape
        return Match.NO

    def _in_layer(self, path: str, fits: Callable[[Operator], object]) -> Match:
        inside = [
            operator
            for operator in self.operators
            if f"{operator.path}.".startswith(f"{path}.") and operator.op not in _PASSING_ON
        ]
        fitting = [operator for operator in inside if fits(operator)]
        if not fitting:
            return Match.NO
        return Match.CERTAIN if len(fitting) == len(inside) else Match.POSSIBLE
