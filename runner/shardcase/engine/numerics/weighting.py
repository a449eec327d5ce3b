"""The same program with random weights on its output, so that its gradients vary.

A step differentiates the plain sum of the output. Every element then gets the same gradient, and
one that goes to the wrong place does not show.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from shardcase.engine.numerics.comparing import Check
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.ranks import Member
from shardcase.engine.numerics.reference import OneDevice
from shardcase.engine.numerics.step import Step, unsharded
from shardcase.evaluate.values import Array, Unverified
from shardcase.program.edits import with_layers, with_refs
from shardcase.program.model import Layer, Program, Ref, Tensor, refs
from shardcase.program.paths import layer_copies
from shardcase.program.search_modes import search_mode
from shardcase.protocol.comparison import Numerics, Tolerance

RanksOf: TypeAlias = Callable[[Program], Sequence[Member]]
"""Gives all ranks of a program, or none if MindSpore refuses it."""


def weighted_check(
    step: Step,
    members: Sequence[Member],
    ranks_of: RanksOf,
    tolerance: Tolerance,
    kernels: CpuKernels,
) -> tuple[Numerics, Program]:
    """Checks the program with the weights, and gives it too. Raises Unverified."""
    program = step.program
    weigher = _Weigher(program, members, _values(step, kernels))
    if not weigher.origins:
        raise Unverified(
            "they need an output of several floats, or a loss that an `op` or `fn` layer makes "
            "outside any cell"
        )
    changed = replace(program, main=weigher.main)
    attempts = [changed, _without_search(changed, members)] if search_mode(program) else [changed]
    for attempt in attempts:
        if not (others := ranks_of(attempt)):
            raise Unverified("MindSpore does not compile the net with them")
        if all(
            plain.plan.strategies.items() <= other.plan.strategies.items()
            for plain, other in zip(members, others, strict=True)
        ):
            numerics = Check(attempt, others, tolerance, kernels).run()
            return _in_users_names(numerics, weigher.origins), attempt
    raise Unverified("with them, MindSpore chooses other strategies")


def _in_users_names(numerics: Numerics, origins: Mapping[Any, str]) -> Numerics:
    def renamed(item: Any) -> Any:
        return replace(item, name=origins.get(item.name, item.name))

    if stall := numerics.stall:
        waits = (replace(wait, layer=origins.get(wait.layer, wait.layer)) for wait in stall.waits)
        stall = replace(stall, waits=tuple(waits))
    return replace(
        numerics,
        compared=tuple(map(renamed, numerics.compared)),
        mismatches=tuple(map(renamed, numerics.mismatches)),
        divergence=renamed(numerics.divergence) if numerics.divergence else None,
        stall=stall,
        layer=origins.get(numerics.layer, numerics.layer),
    )


class _Weigher:
    """Weights each output; for a single number, the tensors that it was reduced from."""

    def __init__(
        self, program: Program, members: Sequence[Member], values: Mapping[str, Array]
    ) -> None:
        self._main, self._members, self._values = program.main, members, values
        self._consts, self._layers = dict(self._main.consts), dict[str, Layer]()
        self.origins: dict[str, str] = {}
        """For each added layer, the user's layer that it belongs to."""
        outputs = [leaf for ref in self._main.outputs for leaf in self._leaves(ref)]
        reducing = self._single_numbers(outputs)
        for name, layer in self._main.layers.items():
            changed = self._with_weighted_args(name, layer) if name in reducing else layer
            self._layers[name] = changed
        results = self._main.outputs
        if any(map(self._has_several_floats, outputs)):
            results = tuple(
                self._weigh(ref, ref.name) if self._has_several_floats(ref) else ref
                for ref in outputs
            )
        self.main = replace(self._main, consts=self._consts, layers=self._layers, outputs=results)

    def _leaves(self, ref: Ref) -> Iterator[Ref]:
        for name in self._values:
            if name == str(ref) or name.startswith(f"{ref}."):
                yield Ref(ref.name, tuple(map(int, name.split(".")[1:])))

    def _has_several_floats(self, ref: Ref) -> bool:
        values = self._values.get(str(ref))
        return values is not None and values.dtype.kind == "f" and values.size > 1

    def _single_numbers(self, outputs: Sequence[Ref]) -> set[str]:
        """The layers that give one number, which stays one all the way to an output."""
        found, pending = set(), list(outputs)
        while pending:
            ref = pending.pop()
            values, layer = self._values.get(str(ref)), self._main.layers.get(ref.name)
            if layer and values is not None and values.size == 1 and ref.name not in found:
                found.add(ref.name)
                pending += refs(layer.args)
        return found

    def _with_weighted_args(self, name: str, layer: Layer) -> Layer:
        """Weights only the first tensor. A loss's other operands are labels, with a fixed range."""
        first = next(filter(self._has_several_floats, refs(layer.args)), None)
        # Weights in front of a whole cell would vary the gradient only after it has left the cell.
        if first is None or layer.kind not in ("op", "fn"):
            return layer
        product = self._weigh(first, name, self._split_like(name, layer, first))
        return replace(layer, args=tuple(with_refs(item, {first: product}) for item in layer.args))

    def _split_like(self, name: str, layer: Layer, operand: Ref) -> dict[str, Any]:
        """Shards the product as the layer shards its operand, so that the same data moves."""
        place: dict[str, Any] = {"segment": layer.segment}
        if isinstance(layer.stage, int):
            place["stage"] = layer.stage
        if layer.kind != "op" or layer.args[0] != operand:
            return place
        if layer.layout:
            mesh = layer.meshes[0] if layer.meshes else layer.mesh
            return place | {"strategy": None, "layout": (layer.layout[0],) * 2, "mesh": mesh}
        applied = (item.plan.strategies.get(name) for item in self._members)
        strategy = next(filter(None, applied), None)
        if strategy and len(strategy[0]) == self._values[str(operand)].ndim:
            return place | {"strategy": (strategy[0],) * 2}
        return place

    def _weigh(self, ref: Ref, origin: str, settings: Mapping[str, Any] | None = None) -> Ref:
        shape, number = self._values[str(ref)].shape, len(self.origins)
        name, weights = f"(weighted {number})", f"(random weights {number})"
        self._consts[weights] = Tensor(shape)
        product = Layer("op", "Mul", (ref, Ref(weights)), strategy=((1,) * len(shape),) * 2)
        self._layers[name] = replace(product, **(settings or {}))
        self.origins[name] = origin
        return Ref(name)


def _values(step: Step, kernels: CpuKernels) -> dict[str, Array]:
    """What the main cell's outputs and operands hold, for one call of the net on one device."""
    program, main = step.program, step.program.main
    inputs = replace(step, program=replace(program, micro_batches=step.parts)).turns()[0]
    plain = unsharded(program, inputs)
    if program.sens == "input":
        *kept, sens = main.inputs
        inputs.pop(sens, None)
        plain = replace(
            plain,
            inputs={name: plain.inputs[name] for name in kept},
            main=replace(plain.main, inputs=tuple(kept)),
        )
    operands = (ref for layer in main.layers.values() for ref in refs(layer.args))
    wanted = dict.fromkeys([*main.outputs, *(r for r in operands if r.name not in main.consts)])
    forward = replace(
        plain,
        main=replace(plain.main, outputs=tuple(wanted)),
        step="forward",
        optimizer=None,
        sens=None,
        interleave=None,
    )
    tensors, _ = OneDevice(Step(forward, inputs), kernels).run()
    return {name: values for (kind, name), values in tensors.items() if kind == "output"}


def _without_search(program: Program, members: Sequence[Member]) -> Program:
    """The program with the strategies that the search found, and without the search."""
    applied = {path: s for item in members for path, s in item.plan.strategies.items()}
    uses = layer_copies(program)
    found = {id(use.layer): applied[use.path] for use in uses if use.path in applied}

    def pinned(layer: Layer) -> Layer:
        if layer.kind != "op" or layer.layout:
            return layer
        return replace(layer, strategy=found.get(id(layer)) or layer.strategy)

    parallel = {**program.parallel, "parallel_mode": "semi_auto_parallel"}
    return replace(with_layers(program, pinned), parallel=parallel)
