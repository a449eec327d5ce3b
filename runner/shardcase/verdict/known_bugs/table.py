"""The known bugs. Each also has a file in cases/known-bugs/ and its rows in docs/known-bugs.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shardcase.verdict.known_bugs import signs
from shardcase.verdict.known_bugs.evidence import Evidence, Kind, Match


@dataclass(frozen=True)
class KnownBug:
    name: str
    kind: Kind
    status: Literal["undocumented", "documented", "unlisted"]
    """What MindSpore's list of parallel operators says of it; see docs/known-bugs.md."""
    summary: str
    workaround: str
    matches: Callable[[Evidence], Match]
    """Recognises the bug. It is called only for faults of the same `kind`."""

    def described(self, certain: bool = True) -> str:
        start = "this is" if certain else "the cause may be"
        return (
            f"{start} MindSpore's known bug `{self.name}`: {self.summary}\n"
            f"workaround: {self.workaround}"
        )


KNOWN_BUGS = (
    KnownBug(
        "segment-max-group",
        "wrong-numbers",
        "undocumented",
        "UnsortedSegmentMax and UnsortedSegmentMin mix their columns when rows and columns are "
        "both split",
        "split the rows or the columns, not both",
        signs.segment_max_group,
    ),
    KnownBug(
        "scatter-nd-row-split",
        "wrong-numbers",
        "undocumented",
        "updates go to the wrong rows when the axis that the indices address is split",
        "split the other axes",
        signs.scatter_nd_row_split,
    ),
    KnownBug(
        "gather-d-offset",
        "wrong-numbers",
        "documented",
        "GatherD looks up at the wrong offset when the picked axis is split over only some of the"
        " devices",
        "split the picked axis over all devices, or not at all",
        signs.gather_d_offset,
    ),
    KnownBug(
        "batch-parallel-unsplit",
        "wrong-numbers",
        "unlisted",
        "this operator's output counts as split over all devices, even when its strategy splits "
        "nothing",
        "split the batch over all devices",
        signs.batch_parallel_unsplit,
    ),
    KnownBug(
        "sparse-cross-entropy-mean",
        "wrong-numbers",
        "unlisted",
        "with the batch split, each rank gives the mean loss of its own samples only",
        "use SoftmaxCrossEntropyWithLogits and ReduceMean",
        signs.sparse_cross_entropy_mean,
    ),
    KnownBug(
        "batch-norm-statistics",
        "wrong-numbers",
        "undocumented",
        "in training, BatchNorm uses the statistics of each rank's slice, not those of the whole "
        "batch",
        "split only the channels",
        signs.batch_norm_statistics,
    ),
    KnownBug(
        "argmax-local-index",
        "wrong-numbers",
        "documented",
        "with the searched axis split, the index counts from the start of a slice",
        "leave the searched axis whole",
        signs.argmax_local_index,
    ),
    KnownBug(
        "max-with-value-second-output",
        "wrong-numbers",
        "documented",
        "with the searched axis split and both outputs used, the value is that of one slice only",
        "use ReduceMax or ReduceMin for the value",
        signs.max_with_value_second_output,
    ),
    KnownBug(
        "reduce-max-tie-gradient",
        "wrong-numbers",
        "documented",
        "where ranks tie for the largest or smallest value, each gets the whole gradient",
        "leave the reduced axis whole",
        signs.reduce_max_tie_gradient,
    ),
    KnownBug(
        "reduce-prod-zero-gradient",
        "wrong-numbers",
        "undocumented",
        "with the reduced axis split, a zero in the data makes ReduceProd's gradient NaN",
        "leave the reduced axis whole",
        signs.reduce_prod_zero_gradient,
    ),
    KnownBug(
        "adafactor-parameter-scale",
        "wrong-numbers",
        "undocumented",
        "AdaFactor scales its step by the values of a parameter's slice, not of the whole "
        "parameter",
        "set `scale_parameter: false`",
        signs.adafactor_parameter_scale,
    ),
    KnownBug(
        "square-sum-all-unsplit",
        "crash",
        "unlisted",
        "the compiler crashes on a SquareSumAll that is not split",
        "split its operands",
        signs.square_sum_all_unsplit,
    ),
    KnownBug(
        "layer-norm-search",
        "crash",
        "undocumented",
        "the default search crashes on a LayerNorm whose gamma has more than one dimension",
        "write `search_mode: sharding_propagation`",
        signs.layer_norm_search,
    ),
    KnownBug(
        "complex-output-gradient",
        "wrongly-refused",
        "unlisted",
        "the gradient of a split, complex output compiles on rank 0 only",
        "end the net in a real output, such as that of ComplexAbs",
        signs.complex_output_gradient,
    ),
    KnownBug(
        "one-hot-int64",
        "wrongly-refused",
        "undocumented",
        "with its classes split, OneHot is refused for int64 indices",
        "use int32 indices",
        signs.one_hot_int64,
    ),
    KnownBug(
        "shared-parameter-optimizer",
        "wrongly-refused",
        "undocumented",
        "from 2.8 on, the parallel optimizer is refused for a parameter that two stages share",
        "give that parameter `parallel_optimizer: false`",
        signs.shared_parameter_optimizer,
    ),
    KnownBug(
        "pipeline-loss-scale",
        "wrongly-refused",
        "undocumented",
        "a pipeline with loss scaling is refused unless the net is inside a _VirtualDatasetCell",
        "write `repeat_dim_direct: left`, which adds that Cell",
        signs.pipeline_loss_scale,
    ),
)
