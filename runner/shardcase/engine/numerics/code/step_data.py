"""The data that both sides get: near the code's own, but such that a wrong slice shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shardcase.engine.numerics.code.feeding import Feeding, step_inputs
from shardcase.engine.numerics.code.sides import StepData, UnshardedStep
from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.reference import StartingWeight
from shardcase.engine.numerics.step import with_noise
from shardcase.engine.numerics.transfer import unpacked_arrays
from shardcase.evaluate.rounding import as_typed
from shardcase.evaluate.values import Array, Unverified, read
from shardcase.graph.nodes import Node
from shardcase.protocol.graph_jobs import CodeStep

# For each operator that takes indices: those, and how many values an index can have.
_INDICES: dict[str, Callable[..., tuple[Array, int]]] = {
    "Gather": lambda table, indices, axis, *_: (indices, table.shape[int(axis)]),
    "GatherD": lambda table, axis, indices: (indices, table.shape[int(axis)]),
    "Embedding": lambda indices, table, *_: (indices, len(table)),
    "EmbeddingLookup": lambda table, indices, *_: (indices, len(table)),
    **dict.fromkeys(("OneHot", "OneHotExt"), lambda indices, depth, *_: (indices, int(depth))),
    **dict.fromkeys(
        ("NLLLoss", "CrossEntropyLoss", "SparseSoftmaxCrossEntropyWithLogits"),
        lambda logits, labels, *_: (labels, logits.shape[-1]),
    ),
}


def starting_weights(unsharded: CodeStep, rank: FinalRank) -> dict[str, StartingWeight]:
    """The code's own values. A trained weight that is the same everywhere is made random."""
    dtypes = {held.name: held.dtype for held in rank.model.parameters.values()}
    weights = {}
    for name, values in unpacked_arrays(unsharded.arrays).items():
        owner = name
        if name in unsharded.trained:
            values = with_noise(values, name, dtypes[name])
        elif (rest := name.partition(".")[2]) in unsharded.trained:  # an optimizer's state
            owner = rest
        trained = owner in unsharded.trained
        weights[name] = StartingWeight(name, owner, values, dtypes[name], trained, compared=True)
    return weights


def telling_inputs(
    steps: Sequence[CodeStep], feeding: Feeding, unsharded: UnshardedStep
) -> Iterator[list[Array]]:
    """Whole inputs without repeats, the best first. The step may be unable to run on them."""
    dtypes = [item.dtype for item in step_inputs(steps)]
    own, repeated = own_inputs(steps, feeding)
    generator = np.random.default_rng(0)
    varied = [
        as_typed(_varied_floats(values, generator), dtype) if values.dtype.kind == "f" else values
        for values, dtype in zip(own, dtypes, strict=True)
    ]
    plain = [
        index
        for index, values in enumerate(own)
        if values.dtype.kind in "biu"
        and values.size > 1
        and (index in repeated or (values == values.flat[0]).all())
    ]
    if plain:
        drawn = list(varied)
        for index, bound in _index_bounds(unsharded, varied, plain).items():
            values = own[index]
            choices = np.arange(bound) if bound else np.unique(values)
            choices = choices if len(choices) > 1 else np.arange(2)
            drawn[index] = generator.choice(choices, values.shape).astype(values.dtype)
        yield drawn
    yield varied


def scaled(data: StepData, factor: float) -> StepData:
    """Larger float inputs and weights, which give larger gradients. `factor` is a power of two."""

    def larger(values: Array) -> Array:
        return values * factor if values.dtype.kind == "f" and values.size > 1 else values

    weights = {
        name: replace(weight, values=larger(weight.values)) if weight.trained else weight
        for name, weight in data.weights.items()
    }
    return StepData(list(map(larger, data.inputs)), weights)


def own_inputs(steps: Sequence[CodeStep], feeding: Feeding) -> tuple[list[Array], set[int]]:
    """The ranks' first batches put together, and the inputs of which two slices are equal."""
    batches = [list(unpacked_arrays(step.arrays).values()) for step in steps]
    inputs, repeated = [], set()
    for index, item in enumerate(step_inputs(steps)):
        half = item.dtype in ("float16", "bfloat16")
        whole = np.zeros(item.shape, "float32" if half else item.dtype)
        holders = {own[index]: batch for own, batch in zip(feeding, batches, strict=True) if batch}
        for part, batch in holders.items():
            whole.flat[part.positions(item.shape).ravel()] = batch[index].ravel()
        if len({batch[index].tobytes() for batch in holders.values()}) < len(holders):
            repeated.add(index)
        inputs.append(whole)
    return inputs, repeated


def _varied_floats(values: Array, generator: np.random.Generator) -> Array:
    """Each keeps its sign and gets no larger, since it may be a probability or a mask."""
    if values.size < 2:
        return values
    if not values.any():
        return generator.normal(size=values.shape).astype(values.dtype)
    return np.asarray(values * generator.uniform(0.5, 1, values.shape), values.dtype)


def _index_bounds(
    unsharded: UnshardedStep, inputs: Sequence[Array], wanted: Sequence[int]
) -> Mapping[int, int | None]:
    """For each wanted input, the size of the smallest table that it indexes, if there is one.

    An input indexes a table if the indices change when the input goes from zeros to ones.
    """

    def lookups(ones: int | None) -> dict[str, tuple[bytes, int]]:
        found: dict[str, tuple[bytes, int]] = {}

        def kernels(node: Node, operands: Sequence[Any]) -> Any:
            if node.op in _INDICES:
                indices, size = _INDICES[node.op](*read(operands))
                found[node.name] = np.asarray(indices).tobytes(), size
            return unsharded.kernels(node, operands)

        given = [np.full_like(x, i == ones) if i in wanted else x for i, x in enumerate(inputs)]
        with suppress(Unverified):
            data = replace(unsharded.data, inputs=given)
            replace(unsharded, data=data, kernels=kernels).evaluated(as_typed)
        return found

    with_zeros = lookups(None)
    return {
        index: min(
            (size for _, (_, size) in lookups(index).items() - with_zeros.items()), default=None
        )
        for index in wanted
    }
