"""Puts what the comparison with one device found into the user's words and places."""

from shardcase.case.case import Case
from shardcase.problem import Place, Problem
from shardcase.protocol.comparison import BatchEffect, Mismatch, Numerics, Stall, Wait
from shardcase.words import ranks_in_words

_MOST_MISMATCHES = 5
_MOST_DOUBTED = 2
_NOUNS = {
    "output": "output `{}`",
    "loss": "the loss `{}`",
    "gradient": "the gradient of `{}`",
    "change": "the change of `{}`",
}
_STALLS = {
    "deadlock": "the ranks wait for each other forever",
    "disagreement": "the ranks disagree on what a collective exchanges",
    "misfit": "the sharded graph can't run: its shapes don't fit each other",
}


def numerics_problem(case: Case, numerics: Numerics) -> Problem | None:
    """How the numbers are wrong, how micro-batches change them, or why they were not checked."""
    if numerics.stall:
        return _stall(case, numerics.stall)
    if numerics.mismatches:
        return _mismatches(case, numerics)
    if numerics.batch_effect:
        return _batch_warning(case, numerics.batch_effect)
    if numerics.verified:
        return None
    message = f"the numbers were not checked: {numerics.obstacle}"
    if numerics.doubted:
        message = f"the numbers differ from one device's, but may be right: {numerics.obstacle}"
    details = tuple(map(_describe, numerics.doubted[:_MOST_DOUBTED]))
    return Problem(message, _place(case, numerics.layer), numerics.fix, details=details)


def _batch_warning(case: Case, effect: BatchEffect) -> Problem:
    program, example = case.program, effect.example
    noun = _NOUNS[example.quantity].format(example.name)
    where = f" at {list(example.index)}" if example.index else ""
    message = (
        f"cutting the batch into {effect.parts} micro-batches changes the result, even on one "
        f"device: {noun}{where} is {example.actual}, and the whole batch gives {example.expected}"
    )
    if effect.factor is None:
        cause = (
            "some layer mixes the samples of a batch, as BatchNorm does, or a mean whose count "
            "differs between micro-batches"
        )
        fix = "divide a sum by a fixed number, or use micro-batches only if this is what you want"
    else:
        combined = "averaged" if effect.factor < 1 else "added"
        cause = (
            f"every gradient is {effect.factor:g} times the whole batch's, because the gradients "
            f"of the micro-batches are {combined}"
        )
        fix = f"multiply the loss by {1 / effect.factor:g}, or allow for it in the learning rate"
    keys: tuple[str, ...] = ("parallel", "pipeline_stages")
    if program.micro_batches or program.interleave:
        keys = ("micro_batches" if program.micro_batches else "interleave",)
    return Problem(message, case.source.place(keys, key=True), fix, details=(cause,))


def _mismatches(case: Case, numerics: Numerics) -> Problem:
    """All mismatches as one problem, because one fault makes every later tensor wrong too."""
    first, *others = numerics.mismatches
    details = [_describe(mismatch) for mismatch in others[: _MOST_MISMATCHES - 1]]
    if len(others) >= _MOST_MISMATCHES:
        details.append(f"and {len(others) - len(details)} more tensors differ")
    layer = first.name if first.quantity in ("output", "loss") else None
    if divergence := numerics.divergence:
        layer = divergence.name
        line = f"the first layer whose values diverge is `{layer}`"
        if (divergence.name, divergence.index) != (first.name, first.index):
            line += f": {_values(divergence)}"
        details.insert(0, line)
    elif numerics.layer:
        layer = numerics.layer
        details.insert(0, f"the forward pass agrees; going back, it first shows at `{layer}`")
    elif layer and not (case.code and case.program.main.layers):  # a port shows no layer's values
        details.insert(0, "no layer's own values were found to differ, only the output")
    return Problem(_describe(first), _place(case, layer), details=tuple(details))


def _describe(mismatch: Mismatch) -> str:
    noun = _NOUNS[mismatch.quantity].format(mismatch.name)
    other = "from one device's" if mismatch.replica is None else "between replicas"
    text = f"{noun} differs {other}: {_values(mismatch)}"
    if not mismatch.size:
        return text
    text += (
        f"; the largest error is {mismatch.largest_error} ({mismatch.allowed_error} allowed), "
        f"and {mismatch.wrong} of {mismatch.size} elements are wrong"
    )
    if mismatch.factor == 0:
        text += "; all are zero"
    elif mismatch.factor is not None:
        text += f"; all are {mismatch.factor:g} times the right value"
    return text


def _values(mismatch: Mismatch) -> str:
    verb = "has" if len(mismatch.ranks) == 1 else "add up to"
    holder = "one device" if mismatch.replica is None else f"rank {mismatch.replica}"
    other = f"{holder} has {mismatch.expected}"
    where = f"at {list(mismatch.index)} " if mismatch.index else ""
    if not mismatch.ranks:
        return f"{where}no rank has a value, {other}"
    return f"{where}{ranks_in_words(mismatch.ranks)} {verb} {mismatch.actual}, {other}"


def _stall(case: Case, stall: Stall) -> Problem:
    details = [_wait(wait) for wait in stall.waits]
    if stall.finished:
        details.append(f"{ranks_in_words(stall.finished)}: at the end of the step")
    layer = next((wait.layer for wait in stall.waits if wait.layer), None)
    return Problem(_STALLS[stall.cause], _place(case, layer), details=tuple(details))


def _wait(wait: Wait) -> str:
    text = f"{ranks_in_words(wait.ranks)}: at {wait.op}"
    if wait.layer:
        text += f" of `{wait.layer}`"
    if wait.offers:
        text += f" with {wait.offers}"
    if wait.waits_for:
        text += f", waiting for {ranks_in_words(wait.waits_for)}"
    return text


def _place(case: Case, layer: str | None) -> Place:
    keys = case.source.layer_keys(layer) if layer and not case.code else ("expect", "numerics")
    return case.source.place(keys, key=True)
