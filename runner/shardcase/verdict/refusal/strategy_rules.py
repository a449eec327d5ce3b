"""Why a strategy was refused. MindSpore's reason selects a rule, which finds the wrong entry."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

from shardcase.program.edits import with_strategy
from shardcase.program.model import Strategy
from shardcase.program.search_modes import search_mode
from shardcase.program.strategies import divisors, unsplit
from shardcase.verdict.refusal.diagnosis import Diagnosis, Edit
from shardcase.verdict.refusal.site import Entry, Site, contracted_dimensions
from shardcase.verdict.refusal.trial_compiles import TrialCompiles
from shardcase.words import counted, listed, written

Rule = Callable[[Site, re.Match[str]], Iterator[Diagnosis]]


_CANNOT_SPLIT = re.compile(
    r"(?:can ?not|can't|n't|not support\w*)(?: be| to)? split|axis dimension.* is not 1"
)


def strategy_diagnoses(site: Site, reason: str, trials: TrialCompiles) -> Iterator[Diagnosis]:
    """Possible causes, the most likely first."""
    yield from stated_diagnoses(site, reason)
    if _CANNOT_SPLIT.search(reason):
        yield from _unsplittable(site, reason, trials)
    yield from _disagreements(site, guess=True)
    yield from _refused_splits(site, trials, _split_entries(site), "")
    searched = search_mode(site.program) is not None
    if site.strategy is None and site.operands and site.is_left_to_mindspore and not searched:
        message = (
            f"{site.subject} has no strategy, so MindSpore splits {site.describe(0)} along "
            f"dimension 0, which {site.op} refuses"
        )
        keys = site.strategy_keys()
        yield Diagnosis(message, site.path, keys, candidates=[_unsplit(site)], guess=True)


def stated_diagnoses(site: Site, reason: str) -> Iterator[Diagnosis]:
    """The causes that MindSpore's reason names, and that the layer has."""
    for pattern, rule in _RULES.items():
        if match := re.search(pattern, reason):
            yield from rule(site, match)


def refused_strategy(site: Site) -> Diagnosis:
    """Says only that the strategy was refused. It is used when no cause is confirmed."""
    operands = f" for {site.describe_all()}" if site.operands else ""
    if site.strategy is None:
        message = f"MindSpore can't shard {site.subject}{operands}"
    else:
        message = f"{site.subject} can't use the strategy {written(site.strategy)}{operands}"
    fix = "write it as an `op` layer, which can take a strategy" * (site.layer.kind == "expr")
    return Diagnosis(message, site.path, site.strategy_keys(), fix, candidates=[_unsplit(site)])


def _not_divisible(site: Site, match: re.Match[str]) -> Iterator[Diagnosis]:
    divisor = re.search(r"shape or divisor (\d+) at (\d+)", match.string)
    for entry, slices, size in site.entries():
        sized = f"({size}) is not divisible by {slices}"
        if size < 0 and divisor and entry[1] == int(divisor[2]):
            size = int(divisor[1])
            sized = f"is dynamic, and its divisor ({size}) is not divisible by {slices}"
        if slices > 0 and size > 0 and size % slices:
            yield _at_entry(site, entry, f"dimension {entry[1]} {sized}", size)


def _no_power_of_two(site: Site, _: re.Match[str]) -> Iterator[Diagnosis]:
    for entry, slices, size in site.entries():
        if slices <= 0 or (slices & (slices - 1) and site.devices % slices):
            kind = "a power of two" if slices > 0 else "a number of slices"
            cause = f"{slices}, for dimension {entry[1]} ({size}), is not {kind}"
            yield _at_entry(site, entry, cause, size)


def _at_entry(site: Site, entry: Entry, cause: str, size: int) -> Diagnosis:
    """Blames one entry. The candidates change it, with and without the entries that must agree."""
    slices = (site.strategy or ())[entry[0]][entry[1]]
    counts = [n for n in divisors(site.devices) if size % n == 0 and n != slices]
    nearest = sorted(counts, key=lambda n: (n > slices, abs(n - slices)))[:3]
    partners = _partners(site, entry)
    groups = [partners, [entry]] if len(partners) > 1 else [[entry]]
    candidates = [site.changed(dict.fromkeys(group, n)) for group in groups for n in nearest]
    message = f"{site.subject} can't split {site.describe(entry[0])}: {cause}"
    return Diagnosis(message, site.path, site.strategy_keys(*entry), candidates=candidates)


def _wrong_length(site: Site, _: re.Match[str]) -> Iterator[Diagnosis]:
    if (strategy := site.strategy) is None:
        return
    key = "layout" if site.is_written and site.layer.layout is not None else "strategy"
    fitted = tuple(
        ((strategy[index] if index < len(strategy) else ()) + (1,) * len(shape))[: len(shape)]
        for index, shape in enumerate(operand.shape for operand in site.operands)
    )
    candidates = [fitted, _unsplit(site)]
    if site.operands and len(strategy) != len(site.operands):
        message = (
            f"{site.subject} has {counted(len(site.operands), 'tensor operand')}, "
            f"{site.describe_all()}, but its {key} is for {len(strategy)}"
        )
        yield Diagnosis(message, site.path, site.strategy_keys(), candidates=candidates)
    for index, (splits, operand) in enumerate(zip(strategy, site.operands, strict=False)):
        if len(splits) != len(operand.shape):
            message = (
                f"{site.subject}: {site.describe(index)} has "
                f"{counted(len(operand.shape), 'dimension')}, but its {key} is for {len(splits)}"
            )
            yield Diagnosis(message, site.path, site.strategy_keys(index), candidates=candidates)


def _too_many_devices(site: Site, match: re.Match[str]) -> Iterator[Diagnosis]:
    needed, devices = int(match[1]), int(match[2])
    have = "a stage has" if site.in_pipeline else "there are"
    cause = f"but {have} only {devices}" if needed > devices else f"which don't divide {devices}"
    excess = needed // math.gcd(needed, devices)
    largest_first = sorted(site.entries(), key=lambda item: -item[1])
    candidates = [
        site.changed(dict.fromkeys(_partners(site, entry), slices // excess))
        for entry, slices, _ in largest_first
        if slices % excess == 0
    ]
    strategy = "its strategy" if site.strategy is None else written(site.strategy)
    message = f"{site.subject}: {strategy} needs {needed} devices, {cause}"
    candidates = [*candidates[:3], _unsplit(site)]
    yield Diagnosis(message, site.path, site.strategy_keys(), candidates=candidates)


def _disagreements(site: Site, guess: bool) -> Iterator[Diagnosis]:
    slices = {entry: count for entry, count, _ in site.entries()}
    for first, second in _linked(site):
        if slices[first] != slices[second]:
            message = (
                f"{site.subject} splits its operands differently: dimension {first[1]} of "
                f"{site.describe(first[0])} into {slices[first]}, but dimension {second[1]} of "
                f"{site.describe(second[0])} into {slices[second]}"
            ) + ("" if guess else "; they must agree")
            candidates = [_following(site, first[0]), _following(site, second[0])]
            keys = site.strategy_keys(*second)
            yield Diagnosis(message, site.path, keys, candidates=candidates, guess=guess)


def _unsplittable(site: Site, reason: str, trials: TrialCompiles) -> Iterator[Diagnosis]:
    """Finds the dimension that can't be split, which MindSpore seldom names."""
    hinted = _hinted_dimension(site, reason)
    entries = sorted(_split_entries(site), key=lambda entry: entry[1] != hinted)
    needs_it_whole = f": {site.op} needs it whole"
    yield from _refused_splits(site, trials, entries, needs_it_whole)
    # No trial compiled, so a split is blamed only if it is the only one, or MindSpore names it.
    if entries and (len(entries) == 1 or (entries[0][1] == hinted and _has_one_shape(site))):
        entry = entries[0]
        message = f"{site.subject} can't split {_along(site, entry)}{needs_it_whole}"
        yield Diagnosis(message, site.path, site.strategy_keys(*entry))


def _refused_splits(
    site: Site, trials: TrialCompiles, entries: list[Entry], rule: str
) -> Iterator[Diagnosis]:
    """Finds the splits without which the case compiles, and whether one is refused by itself.

    `rule` is what MindSpore said of a split that is refused by itself, if it said anything.
    """

    def compiles(strategy: Strategy) -> bool | None:
        if strategy == site.strategy:
            return False
        layer = site.rewritten(strategy)
        return trials.compiles(site.program_with(layer)) if layer else None

    def by_itself(entry: Entry) -> bool | None:
        return compiles(_left_whole(site, *(other for other in entries if other != entry)))

    refused = []
    for entry in entries:
        if compiles(_left_whole(site, entry)):
            refused.append(entry)
            if by_itself(entry) is False:
                refused = [entry]
                break
    if not refused:
        return
    *others, last = sorted(refused)
    alone = by_itself(last)
    message = f"{site.subject} can't split {_along(site, last)}"
    if others or alone:
        others = others or [entry for entry in entries if entry != last]
        message += f" while it splits {listed([_along(site, entry) for entry in others])}"
    elif rule and alone is False:
        message += rule
    else:
        slices = (site.strategy or ())[last[0]][last[1]]
        message = f"{site.subject} can't split {site.describe(last[0])} into {slices}"
        message += f" along dimension {last[1]}"
    candidates = [_left_whole(site, entry) for entry in sorted(refused, reverse=True)]
    yield Diagnosis(message, site.path, site.strategy_keys(*last), candidates=candidates)


def _split_entries(site: Site) -> list[Entry]:
    """The entries that are split. Entries that must agree count once."""
    found: list[Entry] = []
    for entry, slices, _ in site.entries():
        if slices > 1 and not set(found) & set(_partners(site, entry)):
            found.append(entry)
    return found


def _along(site: Site, entry: Entry) -> str:
    return f"{site.describe(entry[0])} along dimension {entry[1]}"


def _has_one_shape(site: Site) -> bool:
    """Whether the number of an axis means the same dimension in all operands."""
    return site.op == "Concat" or len({operand.shape for operand in site.operands}) == 1


def _hinted_dimension(site: Site, reason: str) -> int | None:
    quoted = re.search(r"(?:the index|'axis'|axis) is (-?\d+)", reason)
    if not quoted and "axis" not in reason.lower():
        return None
    default = {"Softmax": -1, "LogSoftmax": -1, "Concat": 0, "Split": 0}.get(site.op)
    axis = int(quoted[1]) if quoted else site.layer.attrs.get("axis", default)
    rank = len(site.operands[0].shape) if site.operands else 0
    return axis % rank if isinstance(axis, int) and rank else None


def _takes_none(site: Site, _: re.Match[str]) -> Iterator[Diagnosis]:
    message = f"{site.subject} takes no strategy: {site.op} follows the layers around it"
    fix = "remove `strategy`" if site.is_written and not site.code else f"don't shard {site.op}"
    yield Diagnosis(message, site.path, site.strategy_keys(), fix)


def _no_layout(site: Site, _: re.Match[str]) -> Iterator[Diagnosis]:
    if site.layer.layout is not None:
        message = f"{site.subject}: {site.op} can't be sharded by this `layout`"
        plain = replace(with_strategy(site.layer, None), out_strategy=site.layer.out_strategy)
        one_split_less = [_left_whole(site, entry) for entry in reversed(_split_entries(site))]
        edits = [
            Edit(
                site.program_with(replace(plain, strategy=strategy)),
                f"write `strategy: {written(strategy)}` in its place",
            )
            for strategy in (site.strategy, *one_split_less)
            if strategy
        ]
        yield Diagnosis(message, site.path, site.strategy_keys(), edits=edits)


def _left_whole(site: Site, *entries: Entry) -> Strategy:
    """The strategy without these splits, and without those that must agree with them."""
    return site.changed({each: 1 for entry in entries for each in _partners(site, entry)})


def _mesh_size(site: Site, match: re.Match[str]) -> Iterator[Diagnosis]:
    if site.code and math.prod(site.layer.mesh.values()) != int(match[1]):
        return  # another operator of the same line has that layout
    have = "a stage has" if site.in_pipeline else "`device_num` is"
    mesh = "layout" if site.code else f"mesh {written(site.layer.mesh)}"
    message = f"the {mesh} of {site.subject} has {match[1]} devices, but {have} {match[2]}"
    fix = f"make the axes multiply to {match[2]}"
    yield Diagnosis(message, site.path, site.strategy_keys(), fix)


def _output(site: Site, _: re.Match[str]) -> Iterator[Diagnosis]:
    for key in ("out_strategy", "out_layout"):
        if (wanted := getattr(site.layer, key)) is not None:
            message = f"{site.subject} can't leave its output as {written(wanted)}"
            if site.strategy is not None:
                message += f" under the strategy {written(site.strategy)}"
            without = site.program_with(replace(site.layer, out_strategy=None, out_layout=None))
            edit = Edit(without, f"the case compiles without `{key}`")
            yield Diagnosis(message, site.path, (key,), edits=[edit])


def _linked(site: Site) -> list[tuple[Entry, Entry]]:
    """Pairs of dimensions that are one axis of the computation and so must be split alike."""
    sizes = {entry: size for entry, _, size in site.entries()}
    ranks = [len(operand.shape) for operand in site.operands]
    if "MatMul" in site.op and len(ranks) >= 2:
        attrs = site.layer.attrs if site.inner is None else {"transpose_b": True}
        left, right = contracted_dimensions(ranks[0], ranks[1], attrs)
        batch = range(3, min(ranks[:2]) + 1)
        pairs = [((0, left), (1, right)), *(((0, ranks[0] - n), (1, ranks[1] - n)) for n in batch)]
    elif site.op == "BiasAdd" or site.op.startswith("BatchNorm"):
        pairs = [((0, 1), (operand, 0)) for operand in range(1, len(ranks))]
    elif site.op.startswith("Conv"):
        pairs = [((0, 1), (1, 1))]
    elif site.op in ("Gather", "GatherV2", "GatherNd", "Embedding", "EmbeddingLookup"):
        pairs = []  # a table and its indices have no axis in common
    else:  # broadcasting aligns shapes at their ends
        pairs = [
            ((first, ranks[first] - n), (second, ranks[second] - n))
            for first, second in combinations(range(len(ranks)), 2)
            for n in range(min(ranks[first], ranks[second]), 0, -1)
        ]
    return [
        (first, second)
        for first, second in pairs
        if {first, second} <= sizes.keys()
        and (sizes[first] == sizes[second] or site.op == "Concat")
    ]


def _partners(site: Site, entry: Entry) -> list[Entry]:
    """The entry, and the entries that must agree with it."""
    return sorted({entry, *(other for pair in _linked(site) if entry in pair for other in pair)})


def _following(site: Site, leader: int) -> Strategy:
    """The strategy in which the other operands are split like the operand `leader`."""
    own = [(entry, slices) for entry, slices, _ in site.entries() if entry[0] == leader]
    return site.changed({each: slices for entry, slices in own for each in _partners(site, entry)})


def _unsplit(site: Site) -> Strategy:
    return unsplit(operand.shape for operand in site.operands)


_RULES: dict[str, Rule] = {
    r"requires (\d+) devices, but the device number of this stage is (\d+)": _too_many_devices,
    r"accumulate value (\d+) .* in one stage (\d+)": _mesh_size,
    r"cannot be divisible|not divisible|be divi(?:ded|sible) by": _not_divisible,
    r"must be the power of 2|must be larger than 0": _no_power_of_two,
    r"strategy (?:len|size)|same size with tensor_map|number of in_layout": _wrong_length,
    r"output strategy|out_strategy|out_?(?:put )?layout": _output,
    r"strategy for \w+ goes for nothing": _takes_none,
    r"The input strategy is null|not support.* layout": _no_layout,
    r"(?:shard (?:num|size) of.*){2}|strateg.* (?:be|not) (?:equal|(?:the )?same)": (
        lambda site, _: _disagreements(site, guess=False)
    ),
}
