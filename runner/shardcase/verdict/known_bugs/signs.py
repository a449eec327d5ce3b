"""How each known bug is recognised. A fault that shows only some of a bug's signs is not that bug.

A function here checks the bug's whole condition at the place where the fault first shows. Where
the data are part of the condition, it runs the case again with the workaround.
"""

import math
import re
from dataclasses import replace

from shardcase.program.edits import with_layer
from shardcase.program.model import Program
from shardcase.program.search_modes import search_mode, with_search_mode
from shardcase.program.strategies import unsplit
from shardcase.verdict.known_bugs.evidence import Evidence, Match
from shardcase.verdict.operators import Operator, operators

_WITH_VALUE = ("ArgMaxWithValue", "ArgMinWithValue")
INDEX_OPERATORS = ("Argmax", "Argmin", *_WITH_VALUE)
_SCATTERS = re.compile(r"ScatterNd(Add|Sub)|TensorScatter(Add|Sub|Mul|Div)")


def segment_max_group(evidence: Evidence) -> Match:
    def fits(operator: Operator) -> bool:
        if operator.op not in ("UnsortedSegmentMax", "UnsortedSegmentMin") or not operator.strategy:
            return False
        splits, rows = operator.strategy[0], len(operator.plan.inputs[1].shape)
        return math.prod(splits[:rows]) > 1 and math.prod(splits[rows:]) > 1

    return evidence.in_forward_pass(fits)


def scatter_nd_row_split(evidence: Evidence) -> Match:
    def fits(operator: Operator) -> bool:
        if not (_SCATTERS.fullmatch(operator.op) and operator.strategy):
            return False
        addressed = operator.plan.inputs[1].shape[-1]
        return math.prod(operator.strategy[0][:addressed]) > 1

    return evidence.in_forward_pass(fits)


def gather_d_offset(evidence: Evidence) -> Match:
    def fits(operator: Operator) -> bool:
        groups = (item.ranks for item in operator.collectives if item.op == "AllReduce")
        return operator.op == "GatherD" and any(max(g) - min(g) >= len(g) for g in groups if g)

    return evidence.in_forward_pass(fits)


def batch_parallel_unsplit(evidence: Evidence) -> Match:
    """Any operator without sharding rules of its own can have this bug, so no name is checked."""

    def fits(operator: Operator) -> bool:
        plan = operator.plan
        whole = operator.strategy and all(math.prod(splits) == 1 for splits in operator.strategy)
        split_output = any(operator.splitting_axes(output) for output in plan.outputs)
        return bool(whole and split_output and len(plan.device_matrix or ()) == 1)

    return evidence.in_forward_pass(fits)


def sparse_cross_entropy_mean(evidence: Evidence) -> Match:
    return evidence.in_forward_pass(
        lambda operator: (
            operator.op == "SparseSoftmaxCrossEntropyWithLogits"
            and operator.strategy
            and operator.strategy[0][0] > 1
        )
    )


def batch_norm_statistics(evidence: Evidence) -> Match:
    def fits(operator: Operator) -> bool:
        if operator.op != "BatchNorm" or len(operator.strategy) < 2:
            return False
        layer, (splits, channels, *_) = operator.layer, operator.strategy
        training = (
            layer.attrs.get("is_training") if layer.kind == "op" else evidence.program.training
        )
        return bool(training) and math.prod(splits) > math.prod(channels)

    return evidence.in_forward_pass(fits)


def gives_local_index(operator: Operator) -> bool:
    if operator.op in _WITH_VALUE and operator.output_is_used(0) is False:
        return False
    return operator.op in INDEX_OPERATORS and operator.reduces_a_split_axis


def argmax_local_index(evidence: Evidence) -> Match:
    return evidence.in_forward_pass(gives_local_index)


def max_with_value_second_output(evidence: Evidence) -> Match:
    return evidence.in_forward_pass(
        lambda operator: (
            operator.op in _WITH_VALUE
            and operator.reduces_a_split_axis
            and operator.output_is_used(0)
            and operator.output_is_used(1)
        )
    )


def reduce_max_tie_gradient(evidence: Evidence) -> Match:
    if _has_nan(evidence) or _scales_by_parameter(evidence.program):
        return Match.NO
    return _gone_when_unsplit(evidence, ("ReduceMax", "ReduceMin"))


def reduce_prod_zero_gradient(evidence: Evidence) -> Match:
    return _gone_when_unsplit(evidence, ("ReduceProd",)) if _has_nan(evidence) else Match.NO


def adafactor_parameter_scale(evidence: Evidence) -> Match:
    program, mismatches = evidence.program, evidence.numerics.mismatches
    only_changes = {mismatch.quantity for mismatch in mismatches} == {"change"}
    if not (only_changes and program.optimizer and _scales_by_parameter(program)):
        return Match.NO
    unscaled = replace(
        program.optimizer, attrs={**program.optimizer.attrs, "scale_parameter": False}
    )
    return Match.of(evidence.is_right(replace(program, optimizer=unscaled)))


def square_sum_all_unsplit(evidence: Evidence) -> Match:
    crash = evidence.crash
    last_words = (
        r"SquareSumAllInfo\d+: The dev size is 1.*\n.*ComputeReplaceGraph\] SquareSumAll.*\Z"
    )
    return Match.of(crash.signal == "SIGSEGV" and re.search(last_words, "\n".join(crash.log)))


def layer_norm_search(evidence: Evidence) -> Match:
    crash, program = evidence.crash, evidence.program
    after_the_search = crash.log and "after ApplyParamStrategy" in crash.log[-1]
    recursive = search_mode(program) == "recursive_programming"
    if not (recursive and after_the_search and crash.signal == "SIGFPE"):
        return Match.NO
    plans = evidence.plans_of(with_search_mode(program, "sharding_propagation"))
    return Match.of(
        any(
            operator.op == "LayerNorm" and len(operator.plan.inputs[1].shape) > 1
            for operator in operators(program, plans)
        )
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


def shared_parameter_optimizer(evidence: Evidence) -> Match:
    program = evidence.program
    return Match.of(
        program.stages > 1
        and program.parallel.get("enable_parallel_optimizer")
        and re.search(r"For 'AddN', input shape must be same.*: \(\)", evidence.refusal.exception)
        and evidence.plans_of(
            replace(program, parallel={**program.parallel, "enable_parallel_optimizer": False})
        )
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
