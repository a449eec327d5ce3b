"""The known bugs, each with the function that recognises it and gives it its name.

A function checks the bug's whole condition at the place where the fault first shows. Where the
data are part of the condition, it runs the case again with the workaround. A fault that shows only
some of a bug's signs is not that bug.

Each bug also has a file in cases/known-bugs/ and its rows in docs/known-bugs.md.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Literal

from shardcase.program.edits import with_layer
from shardcase.program.model import Program
from shardcase.program.search_modes import search_mode, with_search_mode
from shardcase.program.strategies import unsplit
from shardcase.verdict.known_bugs.evidence import Evidence, Kind, Match
from shardcase.verdict.sharded_operators import Operator, operators

Status = Literal["undocumented", "documented", "unlisted"]
Sign = Callable[[Evidence], Match]

_WITH_VALUE = ("ArgMaxWithValue", "ArgMinWithValue")
INDEX_OPERATORS = ("Argmax", "Argmin", *_WITH_VALUE)
_SCATTERS = re.compile(r"ScatterNd(Add|Sub)|TensorScatter(Add|Sub|Mul|Div)")


@dataclass(frozen=True)
class KnownBug:
    name: str
    kind: Kind
    status: Status
    """What MindSpore's list of parallel operators says of it; see docs/known-bugs.md."""
    summary: str
    workaround: str
    matches: Sign
    """Recognises the bug. It is called only for faults of the same `kind`."""

    def described(self, certain: bool = True) -> str:
        start = "this is" if certain else "the cause may be"
        return (
            f"{start} MindSpore's known bug `{self.name}`: {self.summary}\n"
            f"workaround: {self.workaround}"
        )


KNOWN_BUGS: list[KnownBug] = []


def _known_bug(
    kind: Kind, status: Status, summary: str, workaround: str
) -> Callable[[Sign], KnownBug]:
    def add(sign: Sign) -> KnownBug:
        name = sign.__name__.replace("_", "-")
        KNOWN_BUGS.append(KnownBug(name, kind, status, summary, workaround, sign))
        return KNOWN_BUGS[-1]

    return add


def _in_forward_pass(fits: Callable[[Operator], bool]) -> Sign:
    """Makes a sign from a test of one operator, for a bug that gives that operator wrong values."""

    @wraps(fits)
    def sign(evidence: Evidence) -> Match:
        return evidence.in_forward_pass(fits)

    return sign


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "UnsortedSegmentMax and UnsortedSegmentMin mix their columns when rows and columns are "
    "both split",
    "split the rows or the columns, not both",
)
@_in_forward_pass
def segment_max_group(operator: Operator) -> bool:
    if operator.op not in ("UnsortedSegmentMax", "UnsortedSegmentMin") or not operator.strategy:
        return False
    splits, rows = operator.strategy[0], len(operator.plan.inputs[1].shape)
    return math.prod(splits[:rows]) > 1 and math.prod(splits[rows:]) > 1


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "updates go to the wrong rows when the axis that the indices address is split",
    "split the other axes",
)
@_in_forward_pass
def scatter_nd_row_split(operator: Operator) -> bool:
    if not (_SCATTERS.fullmatch(operator.op) and operator.strategy):
        return False
    addressed = operator.plan.inputs[1].shape[-1]
    return math.prod(operator.strategy[0][:addressed]) > 1


@_known_bug(
    "wrong-numbers",
    "documented",
    "GatherD looks up at the wrong offset when the picked axis is split over only some of the"
    " devices",
    "split the picked axis over all devices, or not at all",
)
@_in_forward_pass
def gather_d_offset(operator: Operator) -> bool:
    groups = (item.ranks for item in operator.collectives if item.op == "AllReduce")
    return operator.op == "GatherD" and any(max(g) - min(g) >= len(g) for g in groups if g)


@_known_bug(
    "wrong-numbers",
    "unlisted",
    "this operator's output counts as split over all devices, even when its strategy splits "
    "nothing",
    "split the batch over all devices",
)
@_in_forward_pass
def batch_parallel_unsplit(operator: Operator) -> bool:
    """Any operator without sharding rules of its own can have this bug, so no name is checked."""
    plan = operator.plan
    whole = operator.strategy and all(math.prod(splits) == 1 for splits in operator.strategy)
    split_output = any(operator.splitting_axes(output) for output in plan.outputs)
    return bool(whole and split_output and len(plan.device_matrix or ()) == 1)


@_known_bug(
    "wrong-numbers",
    "unlisted",
    "with the batch split, each rank gives the mean loss of its own samples only",
    "use SoftmaxCrossEntropyWithLogits and ReduceMean",
)
@_in_forward_pass
def sparse_cross_entropy_mean(operator: Operator) -> bool:
    if operator.op != "SparseSoftmaxCrossEntropyWithLogits" or not operator.strategy:
        return False
    return operator.strategy[0][0] > 1


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "in training, BatchNorm uses the statistics of each rank's slice, not those of the whole batch",
    "split only the channels",
)
@_in_forward_pass
def batch_norm_statistics(operator: Operator) -> bool:
    if operator.op != "BatchNorm" or len(operator.strategy) < 2:
        return False
    layer, (splits, channels, *_) = operator.layer, operator.strategy
    training = layer.attrs.get("is_training") if layer.kind == "op" else operator.program.training
    return bool(training) and math.prod(splits) > math.prod(channels)


def gives_local_index(operator: Operator) -> bool:
    if operator.op in _WITH_VALUE and operator.output_is_used(0) is False:
        return False
    return operator.op in INDEX_OPERATORS and operator.reduces_a_split_axis


@_known_bug(
    "wrong-numbers",
    "documented",
    "with the searched axis split, the index counts from the start of a slice",
    "leave the searched axis whole",
)
def argmax_local_index(evidence: Evidence) -> Match:
    return evidence.in_forward_pass(gives_local_index)


@_known_bug(
    "wrong-numbers",
    "documented",
    "with the searched axis split and both outputs used, the value is that of one slice only",
    "use ReduceMax or ReduceMin for the value",
)
@_in_forward_pass
def max_with_value_second_output(operator: Operator) -> bool:
    if not (operator.op in _WITH_VALUE and operator.reduces_a_split_axis):
        return False
    return bool(operator.output_is_used(0) and operator.output_is_used(1))


@_known_bug(
    "wrong-numbers",
    "documented",
    "where ranks tie for the largest or smallest value, each gets the whole gradient",
    "leave the reduced axis whole",
)
def reduce_max_tie_gradient(evidence: Evidence) -> Match:
    if _has_nan(evidence) or _scales_by_parameter(evidence.program):
        return Match.NO
    return _gone_when_unsplit(evidence, ("ReduceMax", "ReduceMin"))


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "with the reduced axis split, a zero in the data makes ReduceProd's gradient NaN",
    "leave the reduced axis whole",
)
def reduce_prod_zero_gradient(evidence: Evidence) -> Match:
    return _gone_when_unsplit(evidence, ("ReduceProd",)) if _has_nan(evidence) else Match.NO


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "AdaFactor scales its step by the values of a parameter's slice, not of the whole parameter",
    "set `scale_parameter: false`",
)
def adafactor_parameter_scale(evidence: Evidence) -> Match:
    program = evidence.program
    if not (_only_changes_differ(evidence) and program.optimizer and _scales_by_parameter(program)):
        return Match.NO
    attrs = {**program.optimizer.attrs, "scale_parameter": False}
    unscaled = replace(program.optimizer, attrs=attrs)
    return Match.of(evidence.is_right(replace(program, optimizer=unscaled)))


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "without a pipeline, gradient accumulation over one micro-batch gives the optimizer zeros",
    "leave out `micro_batches`, or use more than one",
)
def one_micro_batch(evidence: Evidence) -> Match:
    program = evidence.program
    return Match.of(
        program.micro_batches == program.stages == 1
        and _only_changes_differ(evidence)
        and evidence.is_right(replace(program, micro_batches=None))
    )


@_known_bug(
    "wrong-numbers",
    "undocumented",
    "under `lazy_inline`, the norm for clipping counts each replica of a weight",
    "leave out `lazy_inline`",
)
def lazy_inline_clip_norm(evidence: Evidence) -> Match:
    program = evidence.program
    cells = {name: replace(cell, lazy_inline=False) for name, cell in program.cells.items()}
    inlined = replace(program, main=replace(program.main, lazy_inline=False), cells=cells)
    return Match.of(
        program.clip_norm
        and inlined != program
        and _only_changes_differ(evidence)
        and evidence.is_right(inlined)
        and evidence.is_right(replace(program, clip_norm=None))
    )


@_known_bug(
    "crash",
    "unlisted",
    "the compiler crashes on a SquareSumAll that is not split",
    "split its operands",
)
def square_sum_all_unsplit(evidence: Evidence) -> Match:
    crash = evidence.crash
    last_words = (
        r"SquareSumAllInfo\d+: The dev size is 1.*\n.*ComputeReplaceGraph\] SquareSumAll.*\Z"
    )
    return Match.of(crash.signal == "SIGSEGV" and re.search(last_words, "\n".join(crash.log)))


@_known_bug(
    "crash",
    "undocumented",
    "the default search crashes on a LayerNorm whose gamma has more than one dimension",
    "write `search_mode: sharding_propagation`",
)
def layer_norm_search(evidence: Evidence) -> Match:
    crash, program = evidence.crash, evidence.program
    after_the_search = crash.log and "after ApplyParamStrategy" in crash.log[-1]
    recursive = search_mode(program) == "recursive_programming"
    if not (recursive and after_the_search and crash.signal == "SIGFPE"):
        return Match.NO
    plans = evidence.plans_of(with_search_mode(program, "sharding_propagation"))
    norms = (item.plan for item in operators(program, plans) if item.op == "LayerNorm")
    return Match.of(any(len(norm.inputs[1].shape) > 1 for norm in norms))


@_known_bug(
    "wrongly-refused",
    "unlisted",
    "the gradient of a split, complex output compiles on rank 0 only",
    "end the net in a real output, such as that of ComplexAbs",
)
def complex_output_gradient(evidence: Evidence) -> Match:
    refusal, program = evidence.refusal, evidence.program
    outputs = (refusal.layers.get(output.name) for output in program.main.outputs)
    dtypes = [tensor.dtype for plan in outputs if plan for tensor in plan.outputs]
    return Match.of(
        program.step != "forward"
        and refusal.rank > 0
        and any(dtype.startswith("complex") for dtype in dtypes)
        and re.search(r"shape should not be empty", refusal.exception)
    )


@_known_bug(
    "wrongly-refused",
    "undocumented",
    "with its classes split, OneHot is refused for int64 indices",
    "use int32 indices",
)
def one_hot_int64(evidence: Evidence) -> Match:
    refusal = evidence.refusal
    one_hots = {
        path
        for path, plan in refusal.layers.items()
        if plan.op == "OneHot" and plan.inputs and plan.inputs[0].dtype == "int64"
    }
    mixed = r"must have same data type, but got Tensor\[Int64\] and Tensor\[Int32\]"
    return Match.of(
        one_hots and refusal.layer in (None, *one_hots) and re.search(mixed, refusal.exception)
    )


@_known_bug(
    "wrongly-refused",
    "undocumented",
    "from 2.8 on, the parallel optimizer is refused for a parameter that two stages share",
    "give that parameter `parallel_optimizer: false`",
)
def shared_parameter_optimizer(evidence: Evidence) -> Match:
    program = evidence.program
    without = replace(program, parallel={**program.parallel, "enable_parallel_optimizer": False})
    return Match.of(
        program.stages > 1
        and program.parallel.get("enable_parallel_optimizer")
        and re.search(r"For 'AddN', input shape must be same.*: \(\)", evidence.refusal.exception)
        and evidence.plans_of(without)
    )


@_known_bug(
    "wrongly-refused",
    "undocumented",
    "a pipeline with loss scaling is refused unless the net is inside a _VirtualDatasetCell",
    "write `repeat_dim_direct: left`, which adds that Cell",
)
def pipeline_loss_scale(evidence: Evidence) -> Match:
    program = evidence.program
    return Match.of(
        program.stages > 1
        and program.loss_scale
        and not program.repeat_dim_direct
        and evidence.plans_of(replace(program, repeat_dim_direct="left"))
        and evidence.plans_of(replace(program, loss_scale=None))
    )


def _has_nan(evidence: Evidence) -> bool:
    return any(mismatch.actual == "nan" for mismatch in evidence.numerics.mismatches)


def _only_changes_differ(evidence: Evidence) -> bool:
    return {mismatch.quantity for mismatch in evidence.numerics.mismatches} == {"change"}


def _scales_by_parameter(program: Program) -> bool:
    optimizer = program.optimizer
    if optimizer is None or optimizer.name != "AdaFactor":
        return False
    return bool(optimizer.attrs.get("scale_parameter", True))


def _gone_when_unsplit(evidence: Evidence, ops: tuple[str, ...]) -> Match:
    """Whether wrong gradients become right when these operators are not split.

    The place of the fault is not used, because a wrong gradient often shows at an earlier layer.
    """
    numerics = evidence.numerics
    quantities = {mismatch.quantity for mismatch in numerics.mismatches}
    if numerics.divergence or not quantities or not quantities <= {"gradient", "change"}:
        return Match.NO
    split = [item for item in evidence.operators if item.op in ops and item.reduces_a_split_axis]
    if any(item.layer.kind != "op" or item.layer.layout for item in split):
        return Match.POSSIBLE  # we can't write another strategy for it
    variant = evidence.program
    for item in split:
        whole = replace(item.layer, strategy=unsplit(item.strategy))
        variant = with_layer(variant, item.layer, whole)
    return Match.of(split and evidence.is_right(variant))
