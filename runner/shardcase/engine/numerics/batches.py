"""Checks on one device whether micro-batches give the same result as the whole batch."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.reference import OneDevice, StartingWeight, Tensors, rounding_noise
from shardcase.engine.numerics.step import Step
from shardcase.evaluate.slices import Slice
from shardcase.evaluate.tensor_comparison import Piece, TargetTensor, compare
from shardcase.evaluate.values import Array
from shardcase.protocol.comparison import BatchEffect, Mismatch, Tolerance


def batch_effect(
    step: Step, weights: Mapping[str, StartingWeight], precision: str, kernels: CpuKernels
) -> BatchEffect | None:
    """Raises Unverified if the net can't take the whole batch."""
    program = step.program
    if program.step == "train":  # an optimizer can hide the size of a gradient
        program = replace(
            program, step="grad", grad="params", optimizer=None, micro_batches=step.micro_batches
        )
    undivided = replace(
        program,
        micro_batches=None,
        interleave=None,
        parallel={**program.parallel, "pipeline_stages": 1},
    )
    one_device = OneDevice(replace(step, program=undivided), kernels, weights)
    whole, _ = one_device.run()
    in_parts, _ = OneDevice(replace(step, program=program), kernels, weights).run()

    def mismatches(factor: float, noise: Tensors) -> list[Mismatch]:
        findings = []
        for key, values in in_parts.items():
            if key[0] != "change" and values.dtype.kind in "fc":
                expected = _added_up(whole[key], values, step) * factor
                allowance = _added_up(noise[key], values, step) * factor if noise else 0.0
                target = TargetTensor(key, np.asarray(expected), Tolerance(), precision, allowance)
                findings.append(compare(target, [Piece((0,), values, Slice(expected.shape))]))
        return [finding for finding in findings if isinstance(finding, Mismatch)]

    # The parts are added or averaged, and the loss is a sum or a mean.
    factors = dict.fromkeys((1, step.parts, 1 / step.micro_batches, program.interleave or 1))
    factor = next((factor for factor in factors if not mismatches(factor, {})), None)
    noise: Tensors = {}
    if factor is None:
        noise = rounding_noise(one_device)
        factor = next((factor for factor in factors if not mismatches(factor, noise)), None)
    return None if factor == 1 else BatchEffect(step.parts, mismatches(1, noise)[0], factor)


def _added_up(whole: Array, like: Array, step: Step) -> Array:
    """An output that has a row for each sample, as the step adds it up over the parts."""
    if whole.shape == like.shape or whole.size != like.size * step.parts:
        return whole
    parts = whole.reshape(step.own_batches, step.parts, -1)
    return np.asarray(parts.sum(1)).reshape(like.shape)
